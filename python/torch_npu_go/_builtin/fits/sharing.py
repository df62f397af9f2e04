"""Sends npu tensors to other processes. A card shares their memory; here they are copied."""

import contextlib
import ctypes
import warnings
from typing import Any

import torch
from torch.multiprocessing.reductions import reduce_storage

from ..._slot import Slot
from .containers import holding_items


def send_as_copies(reducers: Slot) -> contextlib.AbstractContextManager[None]:
    return holding_items(reducers.get(), {torch.UntypedStorage: _reduce})


def _reduce(storage: torch.UntypedStorage) -> Any:
    if storage.device.type != "npu":
        return reduce_storage(storage)
    warnings.warn(
        "The built-in NPU sends a tensor to another process as a copy, so neither side sees the "
        "other's later writes. Send tensor.cpu() if a copy is what you want.",
        stacklevel=1,
    )
    # As bytes, the copy outlives its sender.
    host = storage.cpu()
    data = bytes((ctypes.c_char * host.nbytes()).from_address(host.data_ptr()))
    return _rebuild, (data, storage.device.index)


def _rebuild(data: bytes, index: int) -> torch.UntypedStorage:
    host = torch.frombuffer(bytearray(data), dtype=torch.uint8) if data else torch.empty(0)
    return host.to(torch.device("npu", index)).untyped_storage()
