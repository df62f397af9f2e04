"""The loss of a classifier."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..base import (
    SUMMED,
    Arguments,
    Operator,
    Random,
    Sample,
    Split,
    empty_like,
    narrow_like,
    require_floating,
    require_one_of,
    require_rank,
    require_shape,
    sample,
    widen,
)
from ..splits import at


class CrossEntropyLoss(Operator):
    """Cross entropy, and the log-probabilities."""

    schema = (
        "npu_cross_entropy_loss(Tensor input, Tensor target, Tensor? weight=None,"
        " str reduction='mean', int ignore_index=-100, float label_smoothing=0.0,"
        " float lse_square_scale_for_zloss=0.0, bool return_zloss=False)"
        " -> (Tensor, Tensor, Tensor, Tensor)"
    )
    unsupported = ("lse_square_scale_for_zloss", "return_zloss")
    differentiable = ("input",)
    higher_order = True

    def check(self, a: Arguments) -> None:
        require_floating(input=a.input, weight=a.weight)
        require_rank("input", a.input, 2)
        require_shape("target", a.target, a.input.shape[:1])
        require_one_of("reduction", a.reduction, ("mean", "sum", "none"))

    def fake(self, a: Arguments) -> tuple[Tensor, ...]:
        loss = a.input.new_empty(a.target.shape if a.reduction == "none" else 1)
        return loss, empty_like(a.input), a.input.new_empty(0), a.input.new_empty(0)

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
        loss, log_prob = (
            narrow_like(t, a.input) for t in (loss.reshape(-1), logits.log_softmax(1))
        )
        return loss, log_prob, a.input.new_empty(0), a.input.new_empty(0)

    def save(self, a: Arguments, outputs: tuple[Any, ...]) -> dict[str, Any]:
        if a.weight is not None and a.weight.requires_grad:
            raise RuntimeError(
                "npu_cross_entropy_loss is not differentiable with respect to argument 'weight'; "
                "detach it"
            )
        # The log-probabilities are the logits less a constant, so they have the same gradient.
        return vars(a) | {"input": outputs[1]}

    def splits(self, a: Arguments) -> list[Split]:
        """The rows, unless the reduction is `mean`."""
        loss = 0 if a.reduction == "none" else SUMMED
        rows = Split(at(a, 0, "input", "target"), (loss, 0), uneven=True)
        return [] if a.reduction == "mean" else [rows]

    def samples(self, rand: Random) -> Iterator[Sample]:
        yield sample(rand(2, 3), torch.tensor([2, 0]))
        yield sample(rand(3, 4), torch.tensor([2, 1, 0]), torch.rand(4), "none", 1, 0.1)
