"""Has PyTorch parse `cuda` as `npu`, through pyext/rebind_device.c."""

import contextlib
import ctypes
from collections.abc import Iterator

import torch

from _torch_npu_go import _native

from ._engine.slots import Slot


@contextlib.contextmanager
def parse_cuda_as_npu(_: Slot) -> Iterator[None]:
    cuda = _type_code(torch.device("cuda"))
    _native.map_device_type(cuda, _type_code(torch.device("npu")))
    try:
        if torch.device("cuda:1") != torch.device("npu:1"):
            raise RuntimeError("rebinding c10::Device's string constructor had no effect")
        yield
    finally:
        _native.map_device_type(cuda, cuda)


def _type_code(device: torch.device) -> int:
    """The c10::DeviceType, whose numbering differs between releases. It follows the header."""
    return ctypes.c_int8.from_address(id(device) + object.__basicsize__).value
