"""FSDP in torch 2.0, which knows no accelerator but CUDA."""

from collections.abc import Callable
from typing import Any

import torch

from _torch_npu_go import core

from . import _tensors
from ._engine.slots import load


class _NpuForCuda(type):
    """The metaclass of a `torch.device` that makes an NPU of `cuda` and of a bare index."""

    def __call__(cls, *args: Any, **kwargs: Any) -> torch.device:
        device = torch.device(*args, **kwargs)
        if device.type != "cuda":
            return device
        return torch.device("npu") if device.index is None else torch.device("npu", device.index)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, torch.device)


class _TorchOnNpu:
    """`torch`, for the modules that must see the NPU as CUDA even with the CUDA mapping off."""

    class device(metaclass=_NpuForCuda):
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, "npu" if name == "cuda" else name)


torch_on_npu = _TorchOnNpu()


def to(self: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
    return self.to(*map(_tensors.as_npu, args[:1]), *args[1:], **kwargs)


def get_compute_device(_: object) -> Callable[..., torch.device]:
    def choose(
        module: torch.nn.Module,
        ignored_params: set[torch.nn.Parameter],
        device_from_device_id: torch.device | None,
        rank: int,
    ) -> torch.device:
        managed = load("torch.distributed.fsdp._init_utils:_get_orig_params")
        first = next(managed(module, ignored_params), None)
        on_host = first is None or first.device.type in ("cpu", "meta")
        chosen = core.call(
            "fsdp_compute_device",
            rank=rank,
            device_id="" if device_from_device_id is None else str(device_from_device_id),
            parameters="" if first is None or on_host else str(first.device),
            current=f"npu:{load('torch.npu:current_device')()}",
        )
        return torch.device(chosen)

    return choose
