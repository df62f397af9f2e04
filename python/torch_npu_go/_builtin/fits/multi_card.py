"""Stands in for the parts of DataParallel that know only CUDA.

Most are the copies between cards in `torch._C`. `torch.nn.parallel.comm` has turned the devices
into indices. Copies finish before they return, so the streams are not needed.
"""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor


def _kind() -> str:
    """The type of device that DataParallel has chosen: a real GPU comes before the NPU."""
    return str(torch._utils._get_available_device_type())


def _card(index: int) -> torch.device:
    return torch.device("cpu") if index == -1 else torch.device(_kind(), index)


class _TorchForReplicas:
    """`torch`, for a `parallel_apply` that says CUDA where it means the cards."""

    amp = SimpleNamespace(autocast=lambda _, **options: torch.autocast(_kind(), **options))

    def is_autocast_enabled(self, device_type: str | None = None) -> bool:
        return torch.is_autocast_enabled(device_type or _kind())

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, _kind() if name == "cuda" else name)


torch_for_replicas = _TorchForReplicas()


def nccl_is_available(original: Callable[..., bool]) -> Callable[..., bool]:
    def is_available(tensors: Sequence[Tensor]) -> bool:
        return all(tensor.device.type != "npu" for tensor in tensors) and original(tensors)

    return is_available


def broadcast(tensor: Tensor, devices: Sequence[int]) -> list[Tensor]:
    return [tensor.to(_card(index)) for index in devices]


def broadcast_out(tensor: Tensor, out: Sequence[Tensor]) -> list[Tensor]:
    return _copy_each([tensor] * len(out), out)


def broadcast_coalesced(
    tensors: Sequence[Tensor], devices: Sequence[int], buffer_size: int
) -> list[list[Tensor]]:
    if any(tensor.device != _card(devices[0]) for tensor in tensors):
        raise RuntimeError(f"All tensors must be on devices[0]: {devices[0]}")
    return [[tensor.to(_card(index)) for tensor in tensors] for index in devices]


def scatter(
    tensor: Tensor,
    devices: Sequence[int],
    chunk_sizes: Sequence[int] | None,
    dim: int,
    streams: object,
) -> list[Tensor]:
    if chunk_sizes is None:
        chunks = tensor.chunk(len(devices), dim)  # may be fewer than the devices
    elif len(chunk_sizes) == len(devices):
        chunks = torch.split(tensor, list(chunk_sizes), dim)
    else:
        raise RuntimeError(f"Expected {len(devices)} chunk sizes, but got {len(chunk_sizes)}")
    return [chunk.to(_card(index)) for chunk, index in zip(chunks, devices, strict=False)]


def scatter_out(tensor: Tensor, out: Sequence[Tensor], dim: int, streams: object) -> list[Tensor]:
    return _copy_each(torch.split(tensor, [piece.size(dim) for piece in out], dim), out)


def gather(tensors: Sequence[Tensor], dim: int, destination: int | None) -> Tensor:
    device = _card(torch._utils._get_current_device_index() if destination is None else destination)
    return torch.cat([tensor.to(device) for tensor in tensors], dim)


def gather_out(tensors: Sequence[Tensor], out: Tensor, dim: int) -> Tensor:
    _copy_each(tensors, torch.split(out, [tensor.size(dim) for tensor in tensors], dim))
    return out


def _copy_each(sources: Sequence[Tensor], targets: Sequence[Tensor]) -> list[Tensor]:
    for source, target in zip(sources, targets, strict=True):
        if source.shape != target.shape:
            raise RuntimeError(f"Expected an output of shape {source.shape}, not {target.shape}")
        target.copy_(source)
    return list(targets)
