"""`Module.cast_weight`, which gives weights the formats that a card's kernels prefer."""

from typing import Any

import torch
from torch import nn

from ..npu._format import Format, npu_format_cast
from ..npu.npu_config import get_mm_bmm_format_nd, is_jit_compile_false


def cast_weight(self: nn.Module, device: Any) -> None:
    """Move to an NPU, and tag, each weight that the present options would have tiled."""
    if device is None or torch.device(device).type != "npu":
        return
    for module in self.modules():
        for name, tiling in _tilings(module).items():
            weight = getattr(module, name)
            if weight is not None and not nn.parameter.is_lazy(weight):
                weight.data = npu_format_cast(weight.data.to(device), tiling)


def _tilings(module: nn.Module) -> dict[str, Format]:
    if not get_mm_bmm_format_nd():
        if isinstance(module, nn.Linear):
            return {"weight": Format.FRACTAL_NZ}
        if isinstance(module, nn.MultiheadAttention):
            return {f"{part}_proj_weight": Format.FRACTAL_NZ for part in "qkv"}
    if not is_jit_compile_false():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            return dict.fromkeys(("weight", "bias", "running_mean", "running_var"), Format.NC1HWC0)
        if isinstance(module, nn.Conv2d) and module.groups == 1:
            return {"weight": Format.FRACTAL_Z}
        if isinstance(module, nn.Conv3d):
            return {"weight": Format.FRACTAL_Z_3D}
    return {}
