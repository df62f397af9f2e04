"""CUDA's switches for TF32 reach the NPU's for HF32."""

import pytest
import torch

from support.processes import run_python

since = pytest.mark.since


def hf32():
    return torch.npu.matmul.allow_hf32, torch.npu.conv.allow_hf32


@pytest.fixture(autouse=True)
def back_to_the_defaults():
    torch.cuda.init()
    assert hf32() == (False, True)
    yield
    if hasattr(torch.backends, "fp32_precision"):
        torch.backends.fp32_precision = "none"
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = True
    torch.npu.matmul.allow_hf32 = False


def test_allow_tf32():
    torch.backends.cuda.matmul.allow_tf32 = True
    assert hf32() == (True, True)
    torch.backends.cudnn.allow_tf32 = False
    assert hf32() == (True, False)
    with torch.backends.cudnn.flags(allow_tf32=True):
        assert hf32() == (True, True)
    torch.backends.cuda.matmul.allow_tf32 = False
    assert hf32() == (False, False)


def test_the_precision_of_matmul():
    for precision, allowed in (("high", True), ("highest", False), ("medium", True)):
        torch.set_float32_matmul_precision(precision)
        assert hf32() == (allowed, True)


@since("2.9")
def test_fp32_precision_is_inherited():
    torch.backends.cuda.matmul.fp32_precision = "none"
    torch.backends.fp32_precision = "tf32"
    assert hf32() == (True, True)
    torch.backends.cudnn.conv.fp32_precision = "ieee"
    assert hf32() == (True, False)
    torch.backends.cuda.matmul.fp32_precision = "ieee"
    assert hf32() == (False, False)


def test_compiling_leaves_the_npus_own_switch_alone():
    torch.npu.matmul.allow_hf32 = True
    torch.compile(lambda x: x + 1, backend="eager")(torch.zeros(1))
    assert hf32() == (True, True)


def test_switches_count_from_before_the_import_and_start_no_card():
    run_python(
        "import torch\n"
        "torch.backends.cudnn.allow_tf32 = False\n"
        "import torch_npu_go\n"
        "torch.backends.cuda.matmul.allow_tf32 = True\n"
        "assert not torch.npu.is_initialized()\n"
        "torch.cuda.init()\n"
        "assert torch.npu.matmul.allow_hf32 and not torch.npu.conv.allow_hf32\n",
        env={"TORCH_NPU_GO": "0"},
    )
