"""A reshape and a change in the order of dimensions, in one copy."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from ..base import Arguments, Backward, Operator, Random, Sample, compact_copy, empty_like, sample
from ._permutation import inverse


class ConfusionTranspose(Operator):
    """`permute` and `reshape`, in either order."""

    schema = (
        "npu_confusion_transpose(Tensor input, int[] perm, int[] shape, bool transpose_first)"
        " -> Tensor"
    )
    differentiable = ("input",)
    higher_order = True

    def fake(self, a: Arguments) -> Tensor:
        return _rearranged(a, empty_like)

    def compute(self, a: Arguments) -> Tensor:
        return _rearranged(a, compact_copy)

    def save(self, a: Arguments, outputs: tuple[Any, ...]) -> dict[str, Any]:
        return {"shape": a.input.shape, "perm": a.perm, "transpose_first": a.transpose_first}

    def backward(self, b: Backward) -> tuple[Tensor, ...]:
        grad, shape, perm = b.grad, b.saved["shape"], b.saved["perm"]
        if b.saved["transpose_first"]:
            grad = grad.reshape([shape[dim] for dim in perm])
        return (torch.ops.npu.npu_transpose(grad, inverse(perm)).view(shape),)

    def samples(self, rand: Random) -> Iterator[Sample]:
        yield sample(rand(2, 3, 4), [2, 0, 1], [-1, 6], True)
        yield sample(rand(2, 12), [2, 0, 1], [2, 3, 4], False)


def _rearranged(a: Arguments, copy: Callable[[Tensor], Tensor]) -> Tensor:
    if a.transpose_first:
        return copy(a.input.permute(a.perm)).view(a.shape)
    return copy(a.input.reshape(a.shape).permute(a.perm))
