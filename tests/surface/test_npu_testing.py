"""`torch_npu.testing`, used as an Ascend project's suite uses it."""

import math
import os
import unittest
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch

import torch_npu_go  # noqa: F401
from support.processes import run_ranks

# isort: split
# The import points torch's own test tools at the NPU, which the other tests must not inherit.
with mock.patch.dict(os.environ):
    from torch_npu import get_npu_format
    from torch_npu.testing import common_utils, decorator, testcase
    from torch_npu.testing.common_distributed import skipIfUnsupportMultiNPU, with_comms

CASE = testcase.TestCase()
t = torch.tensor


def passes(check, *arguments, **options):
    try:
        check(*arguments, **options)
    except AssertionError:
        return False
    return True


def with_outliers(count):
    return np.where(np.arange(30_000) < count, 2, 1).astype(np.float32)


@pytest.mark.parametrize(
    ("x", "y", "verdict"),
    [
        (t([1000.0]), t([1000.05]), True),
        (t([1000.0]), t([1000.5]), False),
        (t([0.0]), t([5e-5]), True),
        (t([1.0]).half(), t([1.001]).half(), True),
        (t([1.0]).half(), t([1.01]).half(), False),
        (t([1.0]).bfloat16(), t([1.1]).bfloat16(), False),
        (t([1.0]), t([1.0]).double(), False),
        (t([1.0]), t([[1.0]]), False),
        (t([math.nan, 1]), t([math.nan, 1]), True),
        (t([math.nan]), t([1.0]), False),
        (t([math.inf]), t([1.0]), False),
        (t([True]), t([False]), False),
        ([t([1]), 2.0], [[1], 2.0], True),
        (with_outliers(0), with_outliers(2), True),
        (with_outliers(0), with_outliers(4), False),
    ],
)
def test_assert_rtol_equal(x, y, verdict):
    assert passes(CASE.assertRtolEqual, x, y) == passes(CASE.assertRtolEqual, y, x) == verdict


@pytest.mark.parametrize(
    ("x", "y", "options", "verdict"),
    [
        (t([1.0]), t([1.000001]), {}, True),
        (t([1.0]), t([1.001]), {}, False),
        (t([1.0]), t([1.001]), {"prec": 0.01}, True),
        (t([1.0]), t([1]), {}, True),
        (t([1.0]), t([1]), {"exact_dtype": True}, False),
        (t([2**62]), t([2**62 + 1]), {}, False),
        (t([math.inf]), t([math.inf]), {}, False),
        (t([math.inf]), t([math.inf]), {"allow_inf": True}, True),
        (t([math.nan, 1]), t([1, 1.0]), {}, False),
        (t(2.0), 2, {}, True),
        (t([1.0, 2]), np.array([1, 2]), {}, True),
        ({"a": [1, "x"]}, {"a": (1.000001, "x")}, {}, True),
        ({"a": 1}, {"b": 1}, {}, False),
        ([1], [1, 2], {}, False),
        (None, 0, {}, False),
        (torch.eye(2).to_sparse(), torch.eye(2).to_sparse() * 2, {}, False),
    ],
)
def test_assert_equal(x, y, options, verdict):
    assert passes(CASE.assertEqual, x, y, **options) == verdict


def test_sparse_helpers():
    sparse, indices, values = CASE.genSparseTensor([3, 4], 1, 5, True, "npu")
    expected = torch.zeros(3, 4).index_add(0, indices[0].cpu(), values.cpu())
    torch.testing.assert_close(CASE.safeToDense(sparse).cpu(), expected)


def test_a_suite_in_the_vendors_style_runs():
    ran = []

    @decorator.instantiate_tests
    class Suite(testcase.TestCase):
        @decorator.Dtypes(torch.float, torch.half)
        @decorator.Formats(2, 29)
        def test_add(self, device, dtype, npu_format):
            on_cpu, on_npu = common_utils.create_dtype_tensor((2, 3), dtype, npu_format)
            self.assertRtolEqual(on_cpu + 1, on_npu + 1)
            ran.append((self._testMethodName, on_npu.dtype, get_npu_format(on_npu)))

        @common_utils.SupportedDevices(["Ascend910B"])
        @skipIfUnsupportMultiNPU(2)
        def test_wrong(self):
            on_cpu, on_npu = common_utils.create_common_tensor([np.float32, -1, [4]], 1, 2)
            self.assertEqual(on_cpu, -on_npu)

        @skipIfUnsupportMultiNPU(9)
        def test_too_many_cards(self):
            ran.append("cards")

        @common_utils.SupportedDevices(["Ascend910A"])
        def test_other_chip(self):
            ran.append("chip")

    result = unittest.defaultTestLoader.loadTestsFromTestCase(Suite).run(unittest.TestResult())
    assert (result.errors, len(result.failures), len(result.skipped)) == ([], 1, 2)
    assert len(ran) == 4 and ("test_add_float16_29", torch.half, 29) in ran


def test_op_tests_are_expanded_and_decorated():
    def op(name, *decorators):
        return SimpleNamespace(
            name=name,
            dtypesIfNPU=[torch.half],
            formats=[0, 2],
            get_decorators=lambda *_: decorators,
        )

    ran = []

    @decorator.instantiate_ops_tests([op("sin"), op("cos", unittest.skip("listed"))])
    class Suite(testcase.TestCase):
        def test_op(self, dtype, npu_format, op):
            ran.append((self._testMethodName, op.name, dtype, npu_format))

    result = unittest.defaultTestLoader.loadTestsFromTestCase(Suite).run(unittest.TestResult())
    assert (result.errors, len(result.skipped)) == ([], 2)
    assert ran == [(f"test_op_sin_float16_{f}", "sin", torch.half, f) for f in (0, 2)]


def test_input_helpers():
    results = common_utils.test_2args_broadcast(torch.add)
    assert [np.array_equal(*pair) for pair in results] == [True, True]
    control, scaled, _, _, batches, loss, _ = common_utils._create_scaling_case()
    inputs, target = batches[0]
    assert control is not scaled and loss(control(inputs), target) == loss(scaled(inputs), target)
    with common_utils.freeze_rng_state():
        first = torch.rand(3)
    assert torch.equal(torch.rand(3), first)


def sum_in_a_group(rank, file_name):
    seen = []

    @with_comms
    def body(self):
        x = torch.full((1,), self.rank + 1.0, device="npu")
        torch.distributed.all_reduce(x)
        seen.extend([torch.distributed.get_backend(), x.device.index, x.item()])

    destroy = torch.distributed.destroy_process_group
    body(SimpleNamespace(rank=rank, world_size=2, file_name=file_name, destroy_pg=destroy))
    return seen


def test_with_comms_joins_hccl_on_each_ranks_device(tmp_path):
    results = run_ranks(sum_in_a_group, 2, tmp_path / "store", backend=None)
    assert results == [["hccl", 0, 3], ["hccl", 1, 3]]
