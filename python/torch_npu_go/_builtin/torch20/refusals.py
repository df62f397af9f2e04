"""What torch 2.0 has only for its own devices, and would switch off or fail at obscurely."""

from typing import Any, NoReturn

import torch

from .wrapping import Function, around


def refuse(feature: str) -> NoReturn:
    raise NotImplementedError(
        f"On torch {torch.__version__}, the built-in NPU does not support {feature}. "
        'Upgrade with: pip install "torch>=2.7"'
    )


@around
def pin_memory(original: Function, self: torch.Tensor, device: Any = None) -> Any:
    if torch.device("cuda" if device is None else device).type == "npu":
        refuse("pinned memory")
    return original(self, device)


@around
def new(original: Function, self: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    if self.device.type == "npu":
        refuse("Tensor.new and constructors such as FloatTensor")
    return original(self, *args, **kwargs)


@around
def from_tensor(original: Function, self: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    if tensor.device.type == "npu":
        refuse("torch.compile")
    return original(self, tensor, *args, **kwargs)


@around
def autocast(
    original: Function,
    self: Any,
    device_type: str,
    dtype: torch.dtype | None = None,
    enabled: bool = True,
    cache_enabled: bool | None = None,
) -> None:
    if _means_npu(device_type):
        if enabled:
            refuse("autocast")
        device_type = "cuda"  # which is off as well, and which torch knows
    original(self, device_type, dtype, enabled, cache_enabled)


@around
def grad_scaler(original: Function, self: Any, *args: Any, **kwargs: Any) -> None:
    # torch.npu's subclass names its device first, as later releases have it.
    if args[:1] == ("npu",):
        is_for_npu, args = True, args[1:]
    else:
        is_for_npu = _means_npu("cuda")
    if is_for_npu and kwargs.get("enabled", args[4] if len(args) > 4 else True):
        refuse("GradScaler")
    original(self, *args, **kwargs)


def _means_npu(device_type: str) -> bool:
    return device_type in ("npu", "cuda") and torch.device(device_type).type == "npu"
