"""Turns the ways of naming a device into an index."""

from typing import Any

import torch

from torch_npu_go._builtin.bridge import shim
from torch_npu_go._compat import compile_time_constant

from .._error_code import ErrCode, pta_error
from ._runtime import _lazy_init


@compile_time_constant
def current_device() -> int:
    """The index of this thread's device."""
    _lazy_init()
    return int(shim.current_device())


class device:
    """Selects a device within a `with` block. A negative index changes nothing."""

    def __init__(self, device: Any) -> None:
        self.idx = _get_device_index(device, optional=True)
        self.prev_idx = -1

    def __enter__(self) -> None:
        if self.idx >= 0:
            self.prev_idx = current_device()
            shim.set_device(self.idx)

    def __exit__(self, *args: object) -> None:
        if self.idx >= 0:
            shim.set_device(self.prev_idx)


_DeviceContext = device


def _get_device_index(device: Any, optional: bool = False, allow_cpu: bool = False) -> int:
    """The index that device names: the current one if it names none, and -1 for the CPU."""
    if isinstance(device, int):
        return device
    if isinstance(device, _DeviceContext):
        return device.idx
    if isinstance(device, str):
        device = torch.device(device)
    if isinstance(device, torch.device):
        if allow_cpu and device.type == "cpu":
            return -1
        if device.type != "npu":
            expected = "a npu or cpu" if allow_cpu else "a npu"
            raise ValueError(
                f"Expected {expected} device, but got: {device}" + pta_error(ErrCode.VALUE)
            )
        if device.index is not None:
            return device.index
    elif hasattr(device, "__index__"):
        return int(device.__index__())
    if optional and (device is None or isinstance(device, torch.device)):
        return current_device()
    raise ValueError(
        f"Expected a torch.device with a specified index or an integer, but got:{device}"
    )
