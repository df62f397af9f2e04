"""The autocast queries that mean CUDA when they name no device."""

from collections.abc import Callable
from typing import Any

import torch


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
