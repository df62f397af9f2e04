"""What importing `torch_npu` adds to torch, once the device is registered."""

import functools
import importlib
from types import ModuleType
from typing import Any

import torch

from _torch_npu_go.import_hooks import when_imported

from . import _profiling, _sharing
from .npu._format import Format, keep_tags_in_deep_copies
from .utils._module import cast_weight
from .utils.collect_env import get_cann_version
from .utils.storage import _rebuild_npu_tensor

_DLPACK_EXTENSION = 12


def install() -> None:
    torch.version.cann = get_cann_version()  # type: ignore[attr-defined]
    torch.nn.Module.cast_weight = cast_weight  # type: ignore[attr-defined]
    _profiling.install()
    _sharing.install()
    # The rest uses hooks that torch 2.0 lacks.
    if not hasattr(torch.serialization, "add_safe_globals"):
        return
    torch.serialization.add_safe_globals([_rebuild_npu_tensor, Format])
    parameters: Any = torch.nn.parameter
    parameters.UninitializedTensorMixin._allowed_methods.append(torch.Tensor.npu)  # type: ignore[attr-defined]
    _name_npu_to_dlpack()
    keep_tags_in_deep_copies()
    when_imported("torch.utils.checkpoint", _checkpoint_on_npu)
    when_imported("torch.distributed.fsdp.sharded_grad_scaler", _scale_on_npu)
    when_imported("torch._dynamo", _register_with_dynamo)


def _name_npu_to_dlpack() -> None:
    """torch exports the outside device's tensors, but knows it only by its name before renaming."""
    original = torch.Tensor.__dlpack_device__

    @functools.wraps(original)
    def dlpack_device(self: torch.Tensor) -> Any:
        return (
            (_DLPACK_EXTENSION, self.device.index) if self.device.type == "npu" else original(self)
        )

    torch.Tensor.__dlpack_device__ = dlpack_device  # type: ignore[method-assign]


def _checkpoint_on_npu(checkpoint: ModuleType) -> None:
    checkpoint.DefaultDeviceType.set_device_type("npu")


def _scale_on_npu(module: ModuleType) -> None:
    """Change the default device of FSDP's scaler, which would find no GPU and turn itself off."""
    constructor = module.ShardedGradScaler.__init__
    constructor.__defaults__ = tuple("npu" if d == "cuda" else d for d in constructor.__defaults__)


def _register_with_dynamo(_dynamo: ModuleType) -> None:
    # It registers as it loads, because importing it may be what imported dynamo.
    importlib.import_module("torch_npu.utils._dynamo_device")
