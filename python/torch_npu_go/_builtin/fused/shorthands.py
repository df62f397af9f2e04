"""Operators that stand for a line or two of PyTorch, and take their gradients from it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .base import (
    Arguments,
    Operator,
    Unsupported,
    broadcasts,
    narrow_like,
    require,
    require_floating,
    require_one_of,
    require_rank,
    require_shape,
    widen,
)

# The vendor numbers its own dtypes from here, after those of c10::ScalarType.
_FIRST_VENDOR_DTYPE = 256
# A finite score for what is masked, so a row with nothing left is uniform and not NaN.
_MASKED_SCORE = -10000


def fast_gelu(x: Tensor) -> Tensor:
    return x * torch.sigmoid(1.702 * x)


class _Shorthand(Operator):
    decomposes = True


class _Activation(_Shorthand):
    def __init__(self, name: str, function: Callable[..., Tensor], options: str = "") -> None:
        self.schema = f"{name}(Tensor input{options}) -> Tensor"
        self._function = function

    def check(self, a: Arguments) -> None:
        require_floating(input=a.input)
        require_one_of("approximate", getattr(a, "approximate", "none"), ("none", "tanh"))

    def compute(self, a: Arguments) -> Tensor:
        options = {name: value for name, value in vars(a).items() if name != "input"}
        return narrow_like(self._function(widen(a.input), **options), a.input)


class DtypeCast(_Shorthand):
    schema = "npu_dtype_cast(Tensor input, int dtype, int? input_dtype=None) -> Tensor"
    unsupported = ("input_dtype",)

    def check(self, a: Arguments) -> None:
        if not 0 <= a.dtype < _FIRST_VENDOR_DTYPE:
            raise Unsupported(f"dtype={a.dtype}")

    def compute(self, a: Arguments) -> Any:
        return torch.ops.aten._to_copy(a.input, dtype=a.dtype)


class Linear(_Shorthand):
    schema = "npu_linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor"

    def check(self, a: Arguments) -> None:
        require_rank("input", a.input, 2)
        require_rank("weight", a.weight, 2)

    def compute(self, a: Arguments) -> Tensor:
        return functional.linear(a.input, a.weight, a.bias)


class Transpose(_Shorthand):
    schema = "npu_transpose(Tensor input, int[] perm, bool require_contiguous=True) -> Tensor"

    def compute(self, a: Arguments) -> Tensor:
        return _copy(a.input.permute(a.perm))


class ConfusionTranspose(_Shorthand):
    schema = (
        "npu_confusion_transpose(Tensor input, int[] perm, int[] shape, bool transpose_first)"
        " -> Tensor"
    )

    def compute(self, a: Arguments) -> Tensor:
        if a.transpose_first:
            return _copy(a.input.permute(a.perm)).view(a.shape)
        return _copy(a.input.reshape(a.shape).permute(a.perm))


class ScaledMaskedSoftmax(_Shorthand):
    schema = (
        "npu_scaled_masked_softmax(Tensor x, Tensor mask, Scalar scale=1,"
        " bool fixed_triu_mask=False) -> Tensor"
    )
    unsupported = ("fixed_triu_mask",)

    def check(self, a: Arguments) -> None:
        require_floating(x=a.x)
        require_one_of("the dtype of mask", a.mask.dtype, (torch.bool,))
        require(
            broadcasts(a.mask.shape, a.x.shape),
            f"mask's shape {list(a.mask.shape)} must broadcast to x's, {list(a.x.shape)}",
        )

    def compute(self, a: Arguments) -> Tensor:
        scores = (widen(a.x) * a.scale).masked_fill(a.mask, _MASKED_SCORE)
        return narrow_like(scores.softmax(-1), a.x)


class CrossEntropyLoss(_Shorthand):
    schema = (
        "npu_cross_entropy_loss(Tensor input, Tensor target, Tensor? weight=None,"
        " str reduction='mean', int ignore_index=-100, float label_smoothing=0.0,"
        " float lse_square_scale_for_zloss=0.0, bool return_zloss=False)"
        " -> (Tensor, Tensor, Tensor, Tensor)"
    )
    unsupported = ("lse_square_scale_for_zloss", "return_zloss")

    def check(self, a: Arguments) -> None:
        require_floating(input=a.input, weight=a.weight)
        require_rank("input", a.input, 2)
        require_shape("target", a.target, a.input.shape[:1])
        require_one_of("reduction", a.reduction, ("mean", "sum", "none"))

    def compute(self, a: Arguments) -> tuple[Tensor, ...]:
        logits = widen(a.input)
        loss = functional.cross_entropy(
            logits,
            a.target,
            None if a.weight is None else a.weight.to(logits.dtype),
            ignore_index=a.ignore_index,
            reduction=a.reduction,
            label_smoothing=a.label_smoothing,
        )
        results = loss.reshape(-1), logits.detach().log_softmax(1)
        return *(narrow_like(t, a.input) for t in results), *(
            a.input.new_empty(0) for _ in range(2)
        )


def _copy(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


OPERATORS = (
    _Activation("fast_gelu", fast_gelu),
    _Activation("npu_fast_gelu", fast_gelu),
    _Activation("npu_gelu", functional.gelu, ", *, str approximate='none'"),
    _Activation("npu_mish", functional.mish),
    _Activation("npu_silu", functional.silu),
    ConfusionTranspose(),
    CrossEntropyLoss(),
    DtypeCast(),
    Linear(),
    ScaledMaskedSoftmax(),
    Transpose(),
)
