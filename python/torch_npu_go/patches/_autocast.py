"""The parts of mixed precision that mean CUDA when they name no device."""

import inspect
from collections.abc import Callable
from typing import Any

import torch

from ._engine import arguments


def is_autocast_enabled(original: Callable[..., bool]) -> Callable[..., bool]:
    return lambda device_type="npu": original(device_type)


def set_autocast_enabled(original: Callable[..., None]) -> Callable[..., None]:
    def set_enabled(*args: Any, **kwargs: Any) -> None:
        if len(args) + len(kwargs) == 1:
            args = ("npu", *args)
        original(*args, **kwargs)

    return set_enabled


def get_autocast_gpu_dtype(_: object) -> Callable[[], torch.dtype]:
    return lambda: torch.get_autocast_dtype("npu")


def set_autocast_gpu_dtype(_: object) -> Callable[[torch.dtype], None]:
    return lambda dtype: torch.set_autocast_dtype("npu", dtype)


def sharded_grad_scaler(vendors: Any) -> type:
    takes_device = "device" in inspect.signature(vendors).parameters

    class ShardedGradScaler(vendors):  # type: ignore[misc]
        """The vendor's scaler for FSDP, with PyTorch's first argument."""

        def __init__(self, device: Any = "cuda", *args: Any, **kwargs: Any) -> None:
            if takes_device or not isinstance(device, str | torch.device):  # or the vendor's scale
                args = (arguments.device_type(device), *args)
            super().__init__(*args, **kwargs)

    ShardedGradScaler.__module__ = "torch.distributed.fsdp.sharded_grad_scaler"  # for pickle
    ShardedGradScaler.__qualname__ = ShardedGradScaler.__name__
    return ShardedGradScaler
