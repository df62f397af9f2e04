"""The NPU's generators, and `torch.manual_seed`'s way to them."""

import ctypes
import sys

import torch

from ..bridge import shim
from .wrapping import Function, around

_kernels = torch.library.Library("_torch_npu_go", "IMPL")


def default_generator(device: int) -> torch.Generator:
    generator = torch.Generator()
    # The at::Generator follows the object's header.
    shim.call(
        "get_default_generator", device, ctypes.c_void_p(id(generator) + object.__basicsize__)
    )
    return generator


def reach_the_npu() -> None:
    # Seeds wait for start-up, which shim/runtime/torch20.cpp asks for through this op.
    _kernels.impl("lazy_init", lambda: sys.modules["torch_npu"].npu.init(), "CPU")

    @around("manual_seed", torch, torch.random)
    def manual_seed(original: Function, seed: int) -> object:
        generator = original(seed)
        _seed_npus(seed)
        return generator

    @around("seed", torch, torch.random)
    def seed(original: Function) -> object:
        chosen = original()
        _seed_npus(chosen)
        return chosen


def _seed_npus(seed: int) -> None:
    if not shim.is_in_bad_fork():
        sys.modules["torch_npu"].npu.manual_seed_all(seed)
