"""`xformers.ops.fmha.attn_bias`. Each mask is a window, within blocks or not."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from .attention import Window, spans

_Blocks = TypeVar("_Blocks", bound="BlockDiagonalMask")
Device = torch.device | str


class AttentionBias:
    window = Window()

    def to(self, device: Device) -> "AttentionBias":
        return self

    def materialize(
        self, shape: Sequence[int], dtype: torch.dtype = torch.float32, device: Device = "cpu"
    ) -> Tensor:
        """Zero where a query sees a key, and minus infinity elsewhere."""
        hidden = self._hidden(shape[-2], shape[-1]).to(device)
        return torch.zeros(tuple(shape), dtype=dtype, device=device).masked_fill(hidden, -math.inf)

    def _hidden(self, queries: int, keys: int) -> Tensor:
        return self.window.hidden(queries, keys, "cpu")


def _latest(count: int, from_top_left: bool = False) -> Window:
    if count <= 0:
        raise ValueError(f"window_size is {count}, and must be above 0")
    return Window(count - 1, 0, from_top_left)


class LowerTriangularMask(AttentionBias):
    window = Window(right=0, from_top_left=True)

    def __init__(self, device: Device | None = None) -> None:
        """It holds no tensor, so it serves any device."""

    def add_bias(self, bias: Tensor) -> "LowerTriangularMaskWithTensorBias":
        return LowerTriangularMaskWithTensorBias(bias)


class LowerTriangularMaskWithTensorBias(LowerTriangularMask):
    def __init__(self, bias: Tensor) -> None:
        self._bias = bias

    def to(self, device: Device) -> AttentionBias:
        return type(self)(self._bias.to(device))

    def materialize(
        self, shape: Sequence[int], dtype: torch.dtype = torch.float32, device: Device = "cpu"
    ) -> Tensor:
        return super().materialize(shape, dtype, device) + self._bias


class LowerTriangularFromBottomRightMask(AttentionBias):
    window = Window(right=0)

    def make_local_attention(self, window_size: int) -> AttentionBias:
        return LowerTriangularFromBottomRightLocalAttentionMask(window_size)


class LowerTriangularFromBottomRightLocalAttentionMask(LowerTriangularFromBottomRightMask):
    def __init__(self, _window_size: int) -> None:
        self.window = _latest(_window_size)


class LocalAttentionFromBottomRightMask(AttentionBias):
    def __init__(self, window_left: int, window_right: int) -> None:
        if min(window_left, window_right) < 0:
            raise ValueError(f"the window ({window_left}, {window_right}) must not be negative")
        self.window = Window(window_left, window_right)


class Lengths:
    """Where each sequence lies among the tokens, under xformers' names."""

    def __init__(self, lengths: Iterable[int]) -> None:
        self.seqstart_py = [0, *itertools.accumulate(map(int, lengths))]
        self.spans = spans(self.seqstart_py)
        self.max_seqlen = max(map(len, self.spans), default=-1)
        self.min_seqlen = min(map(len, self.spans), default=-1)

    def intervals(self) -> Iterable[tuple[int, int]]:
        return itertools.pairwise(self.seqstart_py)

    def split(self, x: Tensor, batch_sizes: Sequence[int] | None = None) -> list[Tensor]:
        if x.shape[:2] != (1, self.seqstart_py[-1]):
            raise ValueError(f"the shape {list(x.shape)} must begin (1, {self.seqstart_py[-1]})")
        counts = batch_sizes or [1] * len(self.spans)
        ends = [self.seqstart_py[n] for n in (0, *itertools.accumulate(counts))]
        parts = [x[0, start:end] for start, end in itertools.pairwise(ends)]  # each may be updated
        return [
            part.unflatten(0, (n, len(part) // n)) for n, part in zip(counts, parts, strict=True)
        ]


class BlockDiagonalMask(AttentionBias):
    """Sequences lie end to end in a batch of one, and each attends to itself."""

    def __init__(
        self, q_seqinfo: Lengths, k_seqinfo: Lengths, _batch_sizes: Sequence[int] | None = None
    ) -> None:
        if len(q_seqinfo.spans) != len(k_seqinfo.spans):
            raise ValueError("q_seqlen and kv_seqlen must list as many sequences as each other")
        self.q_seqinfo, self.k_seqinfo, self._batch_sizes = q_seqinfo, k_seqinfo, _batch_sizes

    @classmethod
    def from_seqlens(
        cls: type[_Blocks],
        q_seqlen: Sequence[int],
        kv_seqlen: Sequence[int] | None = None,
        *,
        device: Device | None = None,
    ) -> _Blocks:
        return cls(Lengths(q_seqlen), Lengths(q_seqlen if kv_seqlen is None else kv_seqlen))

    @classmethod
    def from_tensor_list(cls, tensors: Sequence[Tensor]) -> tuple["BlockDiagonalMask", Tensor]:
        lengths = _lengths_of(tensors)
        return cls(lengths, lengths, list(map(len, tensors))), _joined(tensors)

    @classmethod
    def from_tensor_lists_qkv(
        cls,
        tensors_q: Sequence[Tensor],
        tensors_k: Sequence[Tensor],
        tensors_v: Sequence[Tensor] | None = None,
    ) -> tuple[Any, ...]:
        mask = cls(_lengths_of(tensors_q), _lengths_of(tensors_k), list(map(len, tensors_q)))
        values = None if tensors_v is None else _joined(tensors_v)
        return mask, _joined(tensors_q), _joined(tensors_k), values

    def split_queries(self, tensor: Tensor) -> list[Tensor]:
        return self.q_seqinfo.split(tensor, self._batch_sizes)

    def split_kv(self, tensor: Tensor) -> list[Tensor]:
        return self.k_seqinfo.split(tensor, self._batch_sizes)

    split = split_queries

    def make_causal(self) -> "BlockDiagonalMask":
        return BlockDiagonalCausalMask(self.q_seqinfo, self.k_seqinfo, self._batch_sizes)

    def make_causal_from_bottomright(self) -> "BlockDiagonalMask":
        parts = self.q_seqinfo, self.k_seqinfo, self._batch_sizes
        return BlockDiagonalCausalFromBottomRightMask(*parts)

    def make_local_attention(self, window_size: int) -> "BlockDiagonalMask":
        mask = self.make_causal()
        mask.window = _latest(window_size, from_top_left=True)
        return mask

    def make_local_attention_from_bottomright(self, window_size: int) -> "BlockDiagonalMask":
        mask = self.make_causal_from_bottomright()
        mask.window = _latest(window_size)
        return mask

    def check(self, queries: int, keys: int) -> None:
        totals = self.q_seqinfo.seqstart_py[-1], self.k_seqinfo.seqstart_py[-1]
        if totals != (queries, keys):
            raise ValueError(f"the mask is for {totals} queries and keys, not {(queries, keys)}")

    def _hidden(self, queries: int, keys: int) -> Tensor:
        self.check(queries, keys)
        pairs = zip(self.q_seqinfo.spans, self.k_seqinfo.spans, strict=True)
        seen = [~self.window.hidden(len(mine), len(theirs), "cpu") for mine, theirs in pairs]
        blocks: Tensor = torch.block_diag(*seen)
        return ~blocks


class BlockDiagonalCausalMask(BlockDiagonalMask):
    window = LowerTriangularMask.window


class BlockDiagonalCausalFromBottomRightMask(BlockDiagonalMask):
    window = LowerTriangularFromBottomRightMask.window


def _lengths_of(batches: Sequence[Tensor]) -> Lengths:
    return Lengths(batch.shape[1] for batch in batches for _ in range(len(batch)))


def _joined(batches: Sequence[Tensor]) -> Tensor:
    return torch.cat([batch.flatten(0, 1) for batch in batches])[None]
