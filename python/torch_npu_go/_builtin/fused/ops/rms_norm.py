"""RMS normalisation."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ..base import (
    Arguments,
    Backward,
    Operator,
    Random,
    Sample,
    Split,
    empty_like,
    narrow_like,
    require_shape,
    sample,
    wide_dtype,
    widen,
)
from ._norm import check_gamma, empty_rstd, leading_splits, normalise, normalised_dims, rstd_shape


class RmsNorm(Operator):
    """RMS normalisation, and the reciprocal of each root."""

    schema = "npu_rms_norm(Tensor input, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor)"
    differentiable = ("input", "gamma")

    def check(self, a: Arguments) -> None:
        check_gamma(a.input, a.gamma)

    def fake(self, a: Arguments) -> tuple[Tensor, ...]:
        return empty_like(a.input), empty_rstd(a.input, a.gamma)

    def compute(self, a: Arguments) -> tuple[Tensor, ...]:
        y, rstd = normalise(widen(a.input), a.gamma, a.epsilon)
        return narrow_like(y, a.input), rstd

    def save(self, a: Arguments, outputs: tuple[Any, ...]) -> dict[str, Any]:
        return {"input": a.input, "gamma": a.gamma, "rstd": outputs[1]}

    def backward(self, b: Backward) -> Any:
        return torch.ops.npu.npu_rms_norm_backward(
            b.grad, b.saved["input"], b.saved["gamma"], b.saved["rstd"]
        )

    def splits(self, a: Arguments) -> list[Split]:
        """The dimensions that `gamma` does not span."""
        return leading_splits(a, ("input",), ("input", "input"))

    def samples(self, rand: Random) -> Iterator[Sample]:
        yield sample(rand(4, 3).T, rand(4))
        yield sample(rand(2, 3, 4), rand(3, 4))


class RmsNormBackward(Operator):
    """The gradient of `npu_rms_norm`."""

    schema = (
        "npu_rms_norm_backward(Tensor dy, Tensor input, Tensor gamma, Tensor rstd)"
        " -> (Tensor, Tensor)"
    )

    def check(self, a: Arguments) -> None:
        check_gamma(a.input, a.gamma)
        require_shape("dy", a.dy, a.input.shape)
        require_shape("rstd", a.rstd, rstd_shape(a.input, a.gamma))

    def fake(self, a: Arguments) -> tuple[Tensor, ...]:
        return empty_like(a.input), a.gamma.new_empty(a.gamma.shape, dtype=wide_dtype(a.input))

    def compute(self, a: Arguments) -> tuple[Tensor, ...]:
        grad = widen(a.dy)
        unit = widen(a.input) * a.rstd
        grad_unit = grad * a.gamma
        along_unit = (grad_unit * unit).mean(normalised_dims(a.gamma), keepdim=True)
        grad_x = grad_unit.sub_(unit * along_unit).mul_(a.rstd)
        return narrow_like(grad_x, a.input), (grad * unit).sum_to_size(a.gamma.shape).contiguous()

    def splits(self, a: Arguments) -> list[Split]:
        return leading_splits(a, ("input", "dy", "rstd"), ("input", "gamma"))

    def samples(self, rand: Random) -> Iterator[Sample]:
        yield sample(rand(3, 4), rand(3, 4), rand(4), torch.ones(3, 1))
