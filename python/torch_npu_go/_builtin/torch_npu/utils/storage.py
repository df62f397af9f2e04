"""Rebuilds the tensors in the checkpoints of those vendor releases that name this module."""

from typing import Any

import torch

from ..npu._format import npu_format_cast


def _rebuild_npu_tensor(
    storage: Any,
    storage_offset: int,
    size: tuple[int, ...],
    stride: tuple[int, ...],
    requires_grad: bool,
    backward_hooks: Any,
    npu_storage_info: int | bool,
) -> torch.Tensor:
    # Such a file holds a CPU copy of the data, and no device index. The last argument is a format,
    # or in the oldest files a flag.
    tensor: torch.Tensor = torch._utils._rebuild_tensor(storage, storage_offset, size, stride)
    if tensor.device.type == "cpu":
        tensor = tensor.to(_destination())
    if tensor.device.type == "npu" and not isinstance(npu_storage_info, bool):
        tensor = npu_format_cast(tensor, npu_storage_info)
    tensor.requires_grad = requires_grad
    tensor._backward_hooks = backward_hooks
    return tensor


def _destination() -> torch.device:
    """Where the `map_location` of the load in progress puts what was on an NPU."""
    loading = getattr(torch.serialization, "_serialization_tls", None)
    map_location = getattr(loading, "map_location", None)
    if map_location is None:
        return torch.device("npu")
    restore = torch.serialization._get_restore_location(map_location)
    return torch.device(restore(torch.UntypedStorage(0), "npu:0").device)
