"""A residual connection and the normalisation after it."""

from collections.abc import Iterator

from torch import Tensor

from ..base import (
    Arguments,
    Operator,
    Random,
    Sample,
    Split,
    empty_like,
    narrow_like,
    require_same_dtype,
    require_shape,
    sample,
    widen,
)
from ._norm import check_gamma, empty_rstd, leading_splits, normalise


class AddRmsNorm(Operator):
    """`npu_rms_norm` of a sum, and the sum."""

    schema = (
        "npu_add_rms_norm(Tensor x1, Tensor x2, Tensor gamma, float epsilon=1e-06)"
        " -> (Tensor, Tensor, Tensor)"
    )

    def check(self, a: Arguments) -> None:
        check_gamma(a.x1, a.gamma)
        require_same_dtype(x1=a.x1, x2=a.x2, gamma=a.gamma)
        require_shape("x2", a.x2, a.x1.shape)

    def fake(self, a: Arguments) -> tuple[Tensor, ...]:
        return empty_like(a.x1), empty_rstd(a.x1, a.gamma), empty_like(a.x1)

    def compute(self, a: Arguments) -> tuple[Tensor, ...]:
        total = widen(a.x1) + a.x2
        y, rstd = normalise(total, a.gamma, a.epsilon)
        return narrow_like(y, a.x1), rstd, narrow_like(total, a.x1)

    def splits(self, a: Arguments) -> list[Split]:
        """The dimensions that `gamma` does not span."""
        return leading_splits(a, ("x1", "x2"), ("x1", "x1", "x1"))

    def samples(self, rand: Random) -> Iterator[Sample]:
        yield sample(rand(3, 4), rand(3, 4), rand(4))
