"""Softmax attention and its gradient, on tensors laid out as [batch, heads, tokens, size].

Queries are taken a block of rows at a time, with only the keys that the block can see, so memory
grows linearly with the sequence. The backward pass recomputes each block from the row statistics.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from ..base import widen

_BLOCK_SCORES = 1 << 20
_MIN_BLOCK_ROWS = 32
UNBOUNDED = 1 << 40


class Visibility(NamedTuple):
    """Query i sees key j if `lowest <= j - i <= highest` or `j < prefix`, unless it is `hidden`."""

    lowest: int = -UNBOUNDED
    highest: int = UNBOUNDED
    prefix: int = 0
    hidden: Tensor | None = None


class Dropout(NamedTuple):
    """Both passes draw block by block in one order, so equal generators give equal masks."""

    keep_prob: float
    generator: torch.Generator

    def factors(self, like: Tensor) -> Tensor:
        kept = like.new_empty(like.shape).bernoulli_(self.keep_prob, generator=self.generator)
        return kept.div_(self.keep_prob)


class Problem(NamedTuple):
    """Scores are `scale * query @ key.mT + bias_scale * bias`.

    The key's heads divide the query's. `sink` is one more score for each head, with no value.
    """

    query: Tensor
    key: Tensor
    value: Tensor
    scale: float
    visibility: Visibility
    bias: Tensor | None = None
    bias_scale: float = 1.0
    sink: Tensor | None = None
    dropout: Dropout | None = None


class Result(NamedTuple):
    """The output, and each row's largest score and sum of `exp(score - largest)`.

    A row that sees no key has an output and a sum of zero.
    """

    out: Tensor
    row_max: Tensor
    row_sum: Tensor


class Gradients(NamedTuple):
    query: Tensor
    key: Tensor
    value: Tensor
    bias: Tensor | None
    sink: Tensor | None


def forward(problem: Problem) -> Result:
    p = _widened(problem)
    floor = torch.finfo(p.query.dtype).min
    out = p.query.new_zeros((*p.query.shape[:3], p.value.shape[3]))
    row_max = p.query.new_full((*p.query.shape[:3], 1), floor)
    row_sum = torch.zeros_like(row_max)
    if p.sink is not None:
        row_max.clamp_(min=p.sink)
    for rows, keys in _blocks(p):
        scores = _scores(p, rows, keys)
        largest = row_max[:, :, rows].clamp_(min=scores.amax(-1, keepdim=True))
        weights = scores.sub_(largest).exp_()
        row_sum[:, :, rows] = weights.sum(-1, keepdim=True)
        if p.dropout:
            weights.mul_(p.dropout.factors(weights))
        out[:, :, rows] = _shared_matmul(weights, p.value[:, :, keys])
    if p.sink is not None:
        row_sum += (p.sink - row_max).exp_()
    return Result(out.div_(_nonzero(row_sum)), row_max, row_sum)


def backward(problem: Problem, result: Result, grad_out: Tensor) -> Gradients:
    """`result` may cover more keys than `problem` does, as in ring attention."""
    p, grad_out = _widened(problem), widen(grad_out)
    row_max = result.row_max.clamp(min=torch.finfo(result.row_max.dtype).min)
    row_sum = _nonzero(result.row_sum)
    # The mean of a row's weight gradients under its weights, which softmax subtracts.
    row_mean = (grad_out * result.out).sum(-1, keepdim=True)
    grad_query, grad_key, grad_value = (t.new_zeros(t.shape) for t in (p.query, p.key, p.value))
    grad_bias = None if p.bias is None else p.query.new_zeros(p.bias.shape)
    key_heads = p.key.shape[1]
    for rows, keys in _blocks(p):
        weights = _scores(p, rows, keys).sub_(row_max[:, :, rows]).exp_().div_(row_sum[:, :, rows])
        grad_rows = grad_out[:, :, rows]
        grad_weights = _shared_matmul(grad_rows, p.value[:, :, keys].mT)
        kept = weights
        if p.dropout:
            factors = p.dropout.factors(weights)
            grad_weights.mul_(factors)
            kept = factors.mul_(weights)
        grad_scores = grad_weights.sub_(row_mean[:, :, rows]).mul_(weights)
        grad_query[:, :, rows] = _shared_matmul(grad_scores, p.key[:, :, keys])
        grad_key[:, :, keys].add_(_pooled_matmul(grad_scores, p.query[:, :, rows], key_heads))
        grad_value[:, :, keys].add_(_pooled_matmul(kept, grad_rows, key_heads))
        if grad_bias is not None:
            block = _block_of(grad_bias, rows, keys)
            block.add_(grad_scores.sum_to_size(block.shape), alpha=p.bias_scale)
    grad_sink = None
    if p.sink is not None:
        grad_sink = -((p.sink - row_max).exp_() / row_sum * row_mean).sum((0, 2, 3))
    return Gradients(
        grad_query.mul_(p.scale), grad_key.mul_(p.scale), grad_value, grad_bias, grad_sink
    )


def _widened(p: Problem) -> Problem:
    query, key, value = (widen(tensor).contiguous() for tensor in (p.query, p.key, p.value))
    sink = None if p.sink is None else p.sink.to(query.dtype)[:, None, None]
    return p._replace(query=query, key=key, value=value, sink=sink)


def _blocks(p: Problem) -> Iterator[tuple[slice, slice]]:
    batch, heads, query_count, _ = p.query.shape
    key_count, seen = p.key.shape[2], p.visibility
    step = max(_MIN_BLOCK_ROWS, _BLOCK_SCORES // max(1, batch * heads * key_count))
    for start in range(0, query_count, step):
        stop = min(start + step, query_count)
        first = 0 if seen.prefix else max(0, start + seen.lowest)
        end = min(key_count, max(stop + seen.highest, seen.prefix))
        if first < end:
            yield slice(start, stop), slice(first, end)


def _scores(p: Problem, rows: slice, keys: slice) -> Tensor:
    scores = _shared_matmul(p.query[:, :, rows], p.key[:, :, keys].mT).mul_(p.scale)
    if p.bias is not None:
        scores.add_(_block_of(p.bias, rows, keys), alpha=p.bias_scale)
    seen = p.visibility
    if keys.start - rows.stop + 1 < seen.lowest or keys.stop - 1 - rows.start > seen.highest:
        i = torch.arange(rows.start, rows.stop, device=scores.device)[:, None]
        j = torch.arange(keys.start, keys.stop, device=scores.device)
        outside = ((j < i + seen.lowest) | (j > i + seen.highest)) & (j >= seen.prefix)
        scores.masked_fill_(outside, -torch.inf)
    if seen.hidden is not None:
        scores.masked_fill_(_block_of(seen.hidden, rows, keys).bool(), -torch.inf)
    return scores


def _block_of(per_score: Tensor, rows: slice, keys: slice) -> Tensor:
    return per_score[..., rows if per_score.shape[-2] > 1 else slice(None), keys]


def _shared_matmul(per_query_head: Tensor, per_key_head: Tensor) -> Tensor:
    """Multiply each query head by the key head that it shares, without repeating the keys."""
    product = _stack_heads(per_query_head, per_key_head.shape[1]) @ per_key_head
    return product.view(*per_query_head.shape[:3], per_key_head.shape[3])


def _pooled_matmul(left: Tensor, right: Tensor, key_heads: int) -> Tensor:
    """`left.mT @ right`, summed over the query heads that share a key head."""
    return _stack_heads(left, key_heads).mT @ _stack_heads(right, key_heads)


def _stack_heads(tensor: Tensor, key_heads: int) -> Tensor:
    batch, heads, rows, size = tensor.shape
    return tensor.reshape(batch, key_heads, heads // key_heads * rows, size)


def _nonzero(row_sum: Tensor) -> Tensor:
    return row_sum.masked_fill(row_sum == 0, 1)
