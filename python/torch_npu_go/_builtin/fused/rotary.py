"""Rotary position embedding: `x * cos + quarter_turn(x) * sin`."""

from typing import Any

import torch
from torch import Tensor

from .base import (
    Arguments,
    Operator,
    broadcasts,
    empty_like,
    narrow_like,
    require,
    require_floating,
    require_one_of,
    require_shape,
    widen,
)


class RotaryMul(Operator):
    schema = (
        "npu_rotary_mul(Tensor input, Tensor r1, Tensor r2, str rotary_mode='half',"
        " Tensor? rotate=None) -> Tensor"
    )
    differentiable = ("input", "r1", "r2")

    def check(self, a: Arguments) -> None:
        _check_tables(a)
        if a.rotate is not None:
            require_shape("rotate", a.rotate, (a.input.shape[-1],) * 2)

    def fake(self, a: Arguments) -> Tensor:
        return empty_like(a.input)

    def compute(self, a: Arguments) -> Tensor:
        x = widen(a.input)
        turned = _quarter_turn(x, a.rotary_mode) if a.rotate is None else x @ a.rotate.to(x.dtype)
        return narrow_like(turned.mul_(a.r2).addcmul_(x, a.r1), a.input)

    def save(self, a: Arguments, outputs: tuple[Any, ...]) -> dict[str, Any]:
        return dict(vars(a))

    def backward(self, grad: Tensor, saved: dict[str, Any]) -> Any:
        if saved["rotate"] is not None:
            raise RuntimeError(
                "npu_rotary_mul has no gradient when `rotate` is given, here or on Ascend; "
                "use rotary_mode instead"
            )
        return torch.ops.npu.npu_rotary_mul_backward(
            grad, saved["input"], saved["r1"], saved["r2"], saved["rotary_mode"]
        )


class RotaryMulBackward(Operator):
    schema = (
        "npu_rotary_mul_backward(Tensor grad, Tensor input, Tensor r1, Tensor r2,"
        " str rotary_mode='half') -> (Tensor, Tensor, Tensor)"
    )

    def check(self, a: Arguments) -> None:
        _check_tables(a)
        require_shape("grad", a.grad, a.input.shape)

    def fake(self, a: Arguments) -> tuple[Tensor, ...]:
        return empty_like(a.input), empty_like(a.r1), empty_like(a.r2)

    def compute(self, a: Arguments) -> tuple[Tensor, ...]:
        grad, x = widen(a.grad), widen(a.input)
        # The transpose of a quarter turn is its negative.
        grad_x = (grad * a.r1).sub_(_quarter_turn(grad * a.r2, a.rotary_mode))
        grad_cos = (grad * x).sum_to_size(a.r1.shape)
        grad_sin = _quarter_turn(x, a.rotary_mode).mul_(grad).sum_to_size(a.r2.shape)
        return (
            narrow_like(grad_x, a.input),
            narrow_like(grad_cos, a.r1),
            narrow_like(grad_sin, a.r2),
        )


def _quarter_turn(x: Tensor, mode: str) -> Tensor:
    """Map each pair (a, b) to (-b, a). The pairs are the two halves, or neighbours."""
    if mode == "half":
        first, second = x.tensor_split(2, -1)
        return torch.cat((-second, first), -1)
    return torch.stack((-x[..., 1::2], x[..., ::2]), -1).flatten(-2)


def _check_tables(a: Arguments) -> None:
    require_one_of("rotary_mode", a.rotary_mode, ("half", "interleave"))
    require_floating(input=a.input, r1=a.r1, r2=a.r2)
    shape = list(a.input.shape)
    require(shape and shape[-1] % 2 == 0, f"the last dimension of shape {shape} must be even")
    for name, table in (("r1", a.r1), ("r2", a.r2)):
        require(
            table.shape[-1:] == a.input.shape[-1:] and broadcasts(table.shape, a.input.shape),
            f"{name}'s shape {list(table.shape)} must broadcast to the input's, {shape}, "
            "and have its last dimension",
        )


OPERATORS = (RotaryMul(), RotaryMulBackward())
