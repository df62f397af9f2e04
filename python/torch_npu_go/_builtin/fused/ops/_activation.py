"""Functions of each element, which take their gradients from autograd."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ..base import (
    Arguments,
    Operator,
    Random,
    Sample,
    Split,
    empty_like,
    narrow_like,
    require_floating,
    sample,
    widen,
)
from ..splits import elementwise


class Activation(Operator):
    differentiable = ("input",)
    higher_order = True
    other_layouts = True

    def formula(self, x: Tensor, a: Arguments) -> Tensor:
        raise NotImplementedError

    def check(self, a: Arguments) -> None:
        require_floating(input=a.input)

    def fake(self, a: Arguments) -> Tensor:
        return empty_like(a.input)

    def compute(self, a: Arguments) -> Tensor:
        return narrow_like(self.formula(widen(a.input), a), a.input)

    def splits(self, a: Arguments) -> list[Split]:
        """Any dimension."""
        return elementwise(a, a.input.dim(), "input")

    def samples(self, rand: Random) -> Iterator[Sample]:
        yield sample(rand(3, 2).T)


def fast_gelu(x: Tensor) -> Tensor:
    return x * torch.sigmoid(1.702 * x)
