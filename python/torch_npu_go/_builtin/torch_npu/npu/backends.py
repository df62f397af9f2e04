"""`torch.npu.backends`, in the manner of `torch.backends.cuda`."""

# ruff: noqa: F401
# mypy: implicit-reexport

from .._error_code import ErrCode, pta_error
from . import _options
from ._kernel_switches import (
    enable_flash_sdp,
    enable_math_sdp,
    enable_mem_efficient_sdp,
    flash_sdp_enabled,
    math_sdp_enabled,
    mem_efficient_sdp_enabled,
    preferred_linalg_library,
    sdp_kernel,
)

_CAPACITY = "fft_plan_cache_max_size"
_DEFAULT_PLANS = 10


class NPUFFTPlanCache:
    """Its capacity is remembered. The CPU's transforms keep no plans, so it is always empty."""

    __slots__ = ()

    @property
    def size(self) -> int:
        return 0

    @size.setter
    def size(self, _: int) -> None:
        raise RuntimeError(".size is a read-only property; set .max_size, or call clear()")

    @property
    def max_size(self) -> int:
        return int(_options.lookup(_CAPACITY) or _DEFAULT_PLANS)

    @max_size.setter
    def max_size(self, plans: int) -> None:
        if not (isinstance(plans, int) and plans > 0):
            raise RuntimeError(
                f"max_size must be a positive whole number, but got {plans!r}"
                + pta_error(ErrCode.VALUE)
            )
        _options.store({_CAPACITY: int(plans)})

    def clear(self) -> None:
        """Drop the plans, of which there are none."""


fft_plan_cache = NPUFFTPlanCache()
