"""The switches that choose among kernels, which `torch.npu` and `torch.npu.backends` both have."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import torch

__all__ = [
    "enable_flash_sdp",
    "enable_math_sdp",
    "enable_mem_efficient_sdp",
    "flash_sdp_enabled",
    "math_sdp_enabled",
    "mem_efficient_sdp_enabled",
    "preferred_linalg_library",
    "sdp_kernel",
]


def preferred_linalg_library(backend: Any = None) -> Any:
    """Always the default: as on a card, there is no choice."""
    warnings.warn("torch.npu.preferred_linalg_library isn't implemented!", stacklevel=2)
    return torch._C._LinalgBackend.Default


# torch keeps these switches for all devices under CUDA's name.
_switches: Any = torch.backends.cuda
flash_sdp_enabled = _switches.flash_sdp_enabled
math_sdp_enabled = _switches.math_sdp_enabled
mem_efficient_sdp_enabled = _switches.mem_efficient_sdp_enabled
enable_flash_sdp = _switches.enable_flash_sdp
enable_math_sdp = _switches.enable_math_sdp
enable_mem_efficient_sdp = _switches.enable_mem_efficient_sdp


@contextlib.contextmanager
def sdp_kernel(
    enable_flash: bool = True, enable_math: bool = True, enable_mem_efficient: bool = True
) -> Iterator[dict[str, bool]]:
    before = flash_sdp_enabled(), math_sdp_enabled(), mem_efficient_sdp_enabled()
    try:
        _enable(enable_flash, enable_math, enable_mem_efficient)
        yield {}
    finally:
        _enable(*before)


def _enable(flash: bool, math: bool, mem_efficient: bool) -> None:
    enable_flash_sdp(flash)
    enable_math_sdp(math)
    enable_mem_efficient_sdp(mem_efficient)
