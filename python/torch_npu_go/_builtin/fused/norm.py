"""Root-mean-square normalisation over the trailing dimensions that gamma spans."""

from typing import Any

import torch
from torch import Tensor

from .base import (
    Arguments,
    Operator,
    empty_like,
    narrow_like,
    require,
    require_floating,
    require_same_dtype,
    require_shape,
    wide_dtype,
    widen,
)


class RmsNorm(Operator):
    schema = "npu_rms_norm(Tensor input, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor)"
    differentiable = ("input", "gamma")

    def check(self, a: Arguments) -> None:
        _check_gamma(a.input, a.gamma)

    def fake(self, a: Arguments) -> tuple[Tensor, ...]:
        return empty_like(a.input), _empty_rstd(a.input, a.gamma)

    def compute(self, a: Arguments) -> tuple[Tensor, ...]:
        y, rstd = _normalise(widen(a.input), a.gamma, a.epsilon)
        return narrow_like(y, a.input), rstd

    def save(self, a: Arguments, outputs: tuple[Any, ...]) -> dict[str, Any]:
        return {"input": a.input, "gamma": a.gamma, "rstd": outputs[1]}

    def backward(self, grad: Tensor, saved: dict[str, Any]) -> Any:
        return torch.ops.npu.npu_rms_norm_backward(
            grad, saved["input"], saved["gamma"], saved["rstd"]
        )


class RmsNormBackward(Operator):
    schema = (
        "npu_rms_norm_backward(Tensor dy, Tensor input, Tensor gamma, Tensor rstd)"
        " -> (Tensor, Tensor)"
    )

    def check(self, a: Arguments) -> None:
        _check_gamma(a.input, a.gamma)
        require_shape("dy", a.dy, a.input.shape)
        require_shape("rstd", a.rstd, _rstd_shape(a.input, a.gamma))

    def fake(self, a: Arguments) -> tuple[Tensor, ...]:
        return empty_like(a.input), a.gamma.new_empty(a.gamma.shape, dtype=wide_dtype(a.input))

    def compute(self, a: Arguments) -> tuple[Tensor, ...]:
        grad = widen(a.dy)
        unit = widen(a.input) * a.rstd
        grad_unit = grad * a.gamma
        along_unit = (grad_unit * unit).mean(_normalised_dims(a.gamma), keepdim=True)
        grad_x = grad_unit.sub_(unit * along_unit).mul_(a.rstd)
        return narrow_like(grad_x, a.input), (grad * unit).sum_to_size(a.gamma.shape).contiguous()


class AddRmsNorm(Operator):
    schema = (
        "npu_add_rms_norm(Tensor x1, Tensor x2, Tensor gamma, float epsilon=1e-06)"
        " -> (Tensor, Tensor, Tensor)"
    )

    def check(self, a: Arguments) -> None:
        _check_gamma(a.x1, a.gamma)
        require_same_dtype(x1=a.x1, x2=a.x2, gamma=a.gamma)
        require_shape("x2", a.x2, a.x1.shape)

    def fake(self, a: Arguments) -> tuple[Tensor, ...]:
        return empty_like(a.x1), _empty_rstd(a.x1, a.gamma), empty_like(a.x1)

    def compute(self, a: Arguments) -> tuple[Tensor, ...]:
        total = widen(a.x1) + a.x2
        y, rstd = _normalise(total, a.gamma, a.epsilon)
        return narrow_like(y, a.x1), rstd, narrow_like(total, a.x1)


def _normalise(x: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    rstd = (x * x).mean(_normalised_dims(gamma), keepdim=True).add_(epsilon).rsqrt_()
    return (x * rstd).mul_(gamma), rstd.contiguous()


def _check_gamma(x: Tensor, gamma: Tensor) -> None:
    require_floating(input=x, gamma=gamma)
    require(
        1 <= gamma.dim() <= x.dim() and x.shape[-gamma.dim() :] == gamma.shape,
        f"gamma's shape {list(gamma.shape)} must be the end of the input's, {list(x.shape)}",
    )


def _normalised_dims(gamma: Tensor) -> list[int]:
    return list(range(-gamma.dim(), 0))


def _rstd_shape(x: Tensor, gamma: Tensor) -> tuple[int, ...]:
    return (*x.shape[: -gamma.dim()], *[1] * gamma.dim())


def _empty_rstd(x: Tensor, gamma: Tensor) -> Tensor:
    return x.new_empty(_rstd_shape(x, gamma), dtype=wide_dtype(x))


OPERATORS = (RmsNorm(), RmsNormBackward(), AddRmsNorm())
