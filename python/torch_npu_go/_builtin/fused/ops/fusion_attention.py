"""Attention for training."""

from collections.abc import Iterator
from typing import Any

import torch

from ..base import Arguments, Backward, Random, Sample, sample
from ._attention_training import (
    BACKWARD,
    FORWARD,
    MODES,
    Attention,
    AttentionGrad,
    attend,
    draw_seed,
    empty_outputs,
    score_count,
)

_LENGTH_LISTS = "int[]? prefix=None, int[]? actual_seq_qlen=None, int[]? actual_seq_kvlen=None"


class FusionAttention(Attention):
    """Attention for training, in memory that grows linearly."""

    schema = (
        f"npu_fusion_attention({FORWARD}, {_LENGTH_LISTS}, {MODES}, Tensor? dropout_mask=None,"
        " int seed=0, int offset=0) -> (Tensor, Tensor, Tensor, Tensor, int, int, int)"
    )
    unsupported = ("padding_mask", "dropout_mask")

    def fake(self, a: Arguments) -> tuple[Any, ...]:
        if self._draws_seed(a) and torch._guards.TracingContext.try_get():
            # A graph would keep the seed as a constant, and the backward pass drop other weights
            # than the forward did. This makes torch.compile leave the call out of the graph.
            op = torch.ops.npu.npu_fusion_attention.default
            raise torch._subclasses.fake_tensor.DataDependentOutputException(op)
        return *empty_outputs(a), a.seed, a.offset, int(score_count(a))

    def compute(self, a: Arguments) -> tuple[Any, ...]:
        seed = draw_seed() if self._draws_seed(a) else a.seed
        return *attend(a, seed, a.offset), seed, a.offset, score_count(a)

    def backward(self, b: Backward) -> Any:
        return torch.ops.npu.npu_fusion_attention_grad(dy=b.grad, **b.saved)

    @staticmethod
    def _draws_seed(a: Arguments) -> bool:
        return bool(a.keep_prob < 1 and a.seed == 0)

    def samples(self, rand: Random) -> Iterator[Sample]:
        yield from super().samples(rand)
        lengths = {"actual_seq_qlen": [2, 5], "actual_seq_kvlen": [3, 5]}
        yield sample(rand(5, 2, 4), rand(5, 1, 4), rand(5, 1, 4), 2, "TND", **lengths)
        yield sample(rand(1, 3, 8), rand(1, 3, 8), rand(1, 3, 8), 2, "BSH", keep_prob=0.5, seed=7)


class FusionAttentionGrad(AttentionGrad):
    """The gradient of `npu_fusion_attention`."""

    schema = (
        f"npu_fusion_attention_grad({BACKWARD}, int seed=0, int offset=0, int numels=0,"
        f" {_LENGTH_LISTS}, {MODES}) -> (Tensor, Tensor, Tensor, Tensor, Tensor)"
    )
