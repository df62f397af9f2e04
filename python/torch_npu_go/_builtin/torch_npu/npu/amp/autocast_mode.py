"""`torch.amp`'s autocast, with the device filled in."""

import warnings
from collections.abc import Callable
from typing import Any

import torch

__all__ = ["autocast", "custom_bwd", "custom_fwd"]


class autocast(torch.amp.autocast_mode.autocast):
    """`torch.autocast("npu", ...)`."""

    def __init__(
        self, enabled: bool = True, dtype: torch.dtype = torch.float16, cache_enabled: bool = True
    ) -> None:
        super().__init__("npu", enabled=enabled, dtype=dtype, cache_enabled=cache_enabled)


def custom_fwd(
    fwd: Callable[..., Any] | None = None, *, cast_inputs: torch.dtype | None = None
) -> Any:
    _warn_deprecated("custom_fwd")
    return torch.amp.autocast_mode.custom_fwd(fwd, device_type="npu", cast_inputs=cast_inputs)


def custom_bwd(bwd: Callable[..., Any]) -> Any:
    _warn_deprecated("custom_bwd")
    return torch.amp.autocast_mode.custom_bwd(bwd, device_type="npu")


def _warn_deprecated(name: str) -> None:
    warnings.warn(
        f"`torch_npu.npu.amp.{name}` is deprecated: use `torch.amp.{name}(device_type='npu')`.",
        FutureWarning,
        stacklevel=3,
    )


def _cast(value: Any, dtype: torch.dtype) -> Any:
    return torch.amp.autocast_mode._cast(value, "npu", dtype)
