"""The chip's generation, and the switches that choose among attention kernels."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import torch

from ._devices import get_device_name
from ._runtime import compile_time_constant

__all__ = [
    "enable_flash_sdp",
    "enable_math_sdp",
    "enable_mem_efficient_sdp",
    "flash_sdp_enabled",
    "get_soc_version",
    "math_sdp_enabled",
    "mem_efficient_sdp_enabled",
    "preferred_linalg_library",
    "sdp_kernel",
]

# The vendor numbers each family from a base, in this order. Libraries compare against ranges.
_SOC_FAMILIES = {
    100: "910PremiumA 910ProA 910A 910ProB 910B",
    200: "310P1 310P2 310P3 310P4 310P5 310P7",
    220: "910B1 910B2 910B2C 910B3 910B4 910B4-1",
    240: "310B1 310B2 310B3 310B4",
    250: "910_9391 910_9392 910_9381 910_9382 910_9372 910_9362 910_9363",
}
_SOC_VERSIONS = {
    f"Ascend{name}": version
    for base, names in _SOC_FAMILIES.items()
    for version, name in enumerate(names.split(), base)
}
_ASCEND_950 = 260


@compile_time_constant
def get_soc_version() -> int:
    """The vendor's number for the chip."""
    name = get_device_name(0)
    return _ASCEND_950 if name.startswith("Ascend950") else _SOC_VERSIONS[name]


def is_910b1_or_later() -> bool:
    return get_soc_version() >= _SOC_VERSIONS["Ascend910B1"]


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
