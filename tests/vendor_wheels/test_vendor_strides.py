"""The stand-in for CANN computes nothing, but the vendor's own code lays each result out."""

import torch

import torch_npu_go  # noqa: F401
from support import strides


def test_results_have_the_strides_that_strict_mode_gives():
    # Older releases make gelu's result themselves.
    is_older = torch._C._dispatch_has_kernel_for_dispatch_key("aten::gelu", "PrivateUse1")
    expected = strides.ON_A_CARD | ({"gelu": True} if is_older else {})
    assert strides.contiguous_results("npu") == expected
