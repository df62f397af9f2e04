"""Kernels registered for CUDA serve the NPU, and never displace its own."""

import itertools

import pytest
import torch
from torch.library import Library

import torch_npu_go  # noqa: F401

_numbers = itertools.count()


def adding(number):
    def kernel(x: torch.Tensor) -> torch.Tensor:
        return x + number

    return kernel


def custom_op(**options):
    name = f"mapping_test::op{next(_numbers)}"
    return torch.library.custom_op(name, adding(1), mutates_args=(), **options)


def result(op):
    return op(torch.zeros(1, device="cuda")).item()


@pytest.mark.parametrize("device_types", ["cuda", ("cuda", "npu"), ("npu", "cpu", "cuda")])
def test_a_custom_op_for_cuda_runs_on_the_npu(device_types):
    assert result(custom_op(device_types=device_types)) == 1


@pytest.mark.parametrize("order", [("cuda", "npu"), ("npu", "cuda")])
def test_the_npus_own_kernel_wins_in_either_order(order):
    op = custom_op()
    for device in order:
        op.register_kernel(device, adding({"cuda": 2, "npu": 3}[device]))
    assert result(op) == 3


def test_a_dispatch_key_is_mapped_for_as_long_as_its_library_lives():
    definitions, kernels = Library("mapping_keys", "DEF"), Library("mapping_keys", "IMPL", "CUDA")
    definitions.define("op(Tensor x) -> Tensor")
    definitions.impl("op", adding(1), "CPU")
    kernels.impl(torch.ops.mapping_keys.op.default, adding(2))
    assert result(torch.ops.mapping_keys.op) == 2
    kernels._destroy()
    assert result(torch.ops.mapping_keys.op) == 1


def test_a_package_that_knows_better_keeps_its_kernel_to_cuda():
    op = custom_op()
    exec("op.register_kernel('cuda', gpu)", {"__name__": "torchao.a", "op": op, "gpu": adding(2)})
    assert result(op) == 1


def test_an_autocast_rule_for_cuda_casts_on_the_npu():
    op = custom_op()
    torch.library.register_autocast(op, "cuda", torch.bfloat16)
    x = torch.ones(1, device="cuda")
    with torch.autocast("cuda"):
        assert op(x).dtype == torch.bfloat16
    assert op(x).dtype == torch.float32
