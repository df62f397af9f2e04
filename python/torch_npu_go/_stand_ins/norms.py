"""apex's layer norm and RMS norm.

`memory_efficient` chooses what apex keeps for the backward pass, and changes no result.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import torch_npu

from .arguments import require
from .cards import is_on_npu

Shape = Sequence[int]


def layer_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, shape: Shape, eps: float
) -> Tensor:
    """In the wider of the dtypes of `x` and `weight`."""
    dtype = x.dtype if weight is None else torch.promote_types(x.dtype, weight.dtype)
    weight, bias = (None if t is None else t.to(dtype) for t in (weight, bias))
    return F.layer_norm(x.to(dtype), tuple(shape), weight, bias, eps)


def rms_norm(x: Tensor, weight: Tensor | None, shape: Shape, eps: float) -> Tensor:
    """In the wider of the dtypes of `x` and `weight`."""
    if tuple(x.shape[x.dim() - len(shape) :]) != tuple(shape):
        raise RuntimeError(f"RMS norm: the shape {list(x.shape)} must end in {list(shape)}")
    width = math.prod(shape)
    gamma = x.new_ones(width) if weight is None else weight.reshape(width)
    dtype = torch.promote_types(x.dtype, gamma.dtype)
    rows = x.reshape(-1, width).to(dtype)
    if is_on_npu(x) and dtype != torch.float64 and x.numel():
        normed: Tensor = torch_npu.npu_rms_norm(rows, gamma.to(dtype), eps)[0]
    else:
        rows = rows.to(torch.promote_types(dtype, torch.float32))
        normed = (rows * (rows.square().mean(-1, keepdim=True) + eps).rsqrt() * gamma).to(dtype)
    return normed.view(x.shape)


def _result_dtype(tensor: Tensor) -> torch.dtype:
    """apex's norms answer in autocast's dtype, where PyTorch's answer in float32."""
    if is_on_npu(tensor) and tensor.dtype != torch.float64 and torch_npu.npu.is_autocast_enabled():
        dtype: torch.dtype = torch_npu.npu.get_autocast_dtype()
        return dtype
    return tensor.dtype


def fused_layer_norm(
    input: Tensor, normalized_shape: Shape, eps: float = 1e-6, memory_efficient: bool = False
) -> Tensor:
    return layer_norm(input, None, None, normalized_shape, eps).to(_result_dtype(input))


def fused_layer_norm_affine(
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    normalized_shape: Shape,
    eps: float = 1e-6,
    memory_efficient: bool = False,
) -> Tensor:
    return layer_norm(input, weight, bias, normalized_shape, eps).to(_result_dtype(input))


def mixed_dtype_fused_layer_norm_affine(
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    normalized_shape: Shape,
    eps: float = 1e-6,
    memory_efficient: bool = False,
) -> Tensor:
    return layer_norm(input, weight, bias, normalized_shape, eps).to(_result_dtype(weight))


def fused_rms_norm(
    input: Tensor, normalized_shape: Shape, eps: float = 1e-6, memory_efficient: bool = False
) -> Tensor:
    return rms_norm(input, None, normalized_shape, eps).to(_result_dtype(input))


def fused_rms_norm_affine(
    input: Tensor,
    weight: Tensor,
    normalized_shape: Shape,
    eps: float = 1e-6,
    memory_efficient: bool = False,
) -> Tensor:
    return rms_norm(input, weight, normalized_shape, eps).to(_result_dtype(input))


def mixed_dtype_fused_rms_norm_affine(
    input: Tensor,
    weight: Tensor,
    normalized_shape: Shape,
    eps: float = 1e-6,
    memory_efficient: bool = False,
) -> Tensor:
    return rms_norm(input, weight, normalized_shape, eps).to(_result_dtype(weight))


def _as_function(name: str, function: Callable[..., Tensor]) -> type:
    """Serves as apex's autograd.Function: callers run `apply`, and inspect `forward`."""
    return type(name, (), {"apply": staticmethod(function), "forward": staticmethod(function)})


FusedLayerNormFunction = _as_function("FusedLayerNormFunction", fused_layer_norm)
FusedLayerNormAffineFunction = _as_function("FusedLayerNormAffineFunction", fused_layer_norm_affine)
FusedLayerNormAffineMixedDtypesFunction = _as_function(
    "FusedLayerNormAffineMixedDtypesFunction", mixed_dtype_fused_layer_norm_affine
)
FusedRMSNormFunction = _as_function("FusedRMSNormFunction", fused_rms_norm)
FusedRMSNormAffineFunction = _as_function("FusedRMSNormAffineFunction", fused_rms_norm_affine)
FusedRMSNormAffineMixedDtypesFunction = _as_function(
    "FusedRMSNormAffineMixedDtypesFunction", mixed_dtype_fused_rms_norm_affine
)


class _Norm(torch.nn.Module):
    _PARAMETERS: tuple[str, ...]
    weight: Tensor
    bias: Tensor

    def __init__(
        self,
        normalized_shape: int | Shape,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        memory_efficient: bool = False,
    ) -> None:
        super().__init__()
        shape = normalized_shape if isinstance(normalized_shape, Sequence) else [normalized_shape]
        self.normalized_shape = torch.Size(shape)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        self.memory_efficient = memory_efficient
        for name in self._PARAMETERS:
            parameter = torch.nn.Parameter(torch.empty(self.normalized_shape))
            self.register_parameter(name, parameter if elementwise_affine else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for name in self._PARAMETERS if self.elementwise_affine else ():
            torch.nn.init.constant_(getattr(self, name), 1.0 if name == "weight" else 0.0)

    def extra_repr(self) -> str:
        affine = f"elementwise_affine={self.elementwise_affine}"
        return f"{self.normalized_shape}, eps={self.eps}, {affine}"


class FusedLayerNorm(_Norm):
    _PARAMETERS = ("weight", "bias")

    def forward(self, input: Tensor) -> Tensor:
        arguments = self.weight, self.bias, self.normalized_shape, self.eps
        return fused_layer_norm_affine(input, *arguments)


class FusedRMSNorm(_Norm):
    _PARAMETERS = ("weight",)

    def forward(self, input: Tensor) -> Tensor:
        return fused_rms_norm_affine(input, self.weight, self.normalized_shape, self.eps)


class _Mixed(_Norm):
    """The result has the dtype of the weight."""

    def __init__(
        self,
        normalized_shape: int | Shape,
        eps: float = 1e-5,
        *,
        memory_efficient: bool = False,
        **kwargs: Any,
    ) -> None:
        is_affine = kwargs.get("elementwise_affine", True)
        require(is_affine, type(self).__name__, "elementwise_affine must be True")
        super().__init__(normalized_shape, eps, True, memory_efficient)


class MixedFusedLayerNorm(_Mixed, FusedLayerNorm):
    def forward(self, input: Tensor) -> Tensor:
        arguments = self.weight, self.bias, self.normalized_shape, self.eps
        return mixed_dtype_fused_layer_norm_affine(input, *arguments)


class MixedFusedRMSNorm(_Mixed, FusedRMSNorm):
    def forward(self, input: Tensor) -> Tensor:
        arguments = self.weight, self.normalized_shape, self.eps
        return mixed_dtype_fused_rms_norm_affine(input, *arguments)
