"""Attention over batches and over packed sequences, in calls that a card takes.

The limits are those of op-plugin's page on npu_fusion_attention, and of the tiling code of
flash_attention_score in ops-transformer.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

import torch_npu

from .._compat import compile_time_constant
from .arguments import require
from .cards import suits_fused_ops

_TOP_LEFT, _BOTTOM_RIGHT, _BAND = 2, 3, 4  # the vendor's sparse modes
_MOST_HEADS, _WIDEST_HEAD, _MOST_SEQUENCES, _MOST_TOKENS = 256, 512, 1024, 1_000_000
_triangles: dict[torch.device, Tensor] = {}


@dataclasses.dataclass(frozen=True)
class Window:
    """How many keys a query sees on either side of its own. None is no limit.

    The last query's own key is the last key. With `from_top_left`, which goes only with `right=0`,
    the first query's is the first.
    """

    left: int | None = None
    right: int | None = None
    from_top_left: bool = False

    def hidden(self, queries: int, keys: int, device: torch.device | str) -> Tensor:
        ahead = offsets(queries, keys, device) + (keys - queries if self.from_top_left else 0)
        left, right = (queries + keys if n is None else n for n in (self.left, self.right))
        return (ahead < -left) | (ahead > right)

    def trim(self, queries: range, keys: range) -> tuple[range, range]:
        """Without the queries that see no key, for which a card has no answer."""
        if self.from_top_left:
            return queries, keys[: len(queries)]
        blind = 0 if self.right is None else len(queries) - len(keys) - self.right
        return queries[max(blind, 0) :], keys


def offsets(queries: int, keys: int, device: torch.device | str) -> Tensor:
    """How far each key is ahead of each query, with the last of each level."""
    return torch.arange(-keys, 0, device=device) - torch.arange(-queries, 0, device=device)[:, None]


class Options(NamedTuple):
    window: Window
    scale: float | None
    dropout: float
    softcap: float = 0.0
    # What to add to the scores, given the entries of the batch and the two lengths.
    bias: Callable[[slice, int, int], Tensor] | None = None
    wants_lse: bool = False


class Result(NamedTuple):
    """A query that sees no key gives zeros, and an infinite log-sum-exp."""

    out: Tensor
    lse: Tensor | None


def check(function: str, dims: int, q: Tensor, k: Tensor, v: Tensor, dropout: float) -> None:
    if not (
        q.dim() == k.dim() == v.dim() == dims
        and q.shape[:-3] == k.shape[:-3]
        and k.shape[:-1] == v.shape[:-1]
        and q.shape[-1] == k.shape[-1]
        and k.shape[-2]
        and q.shape[-2] % k.shape[-2] == 0
    ):
        raise RuntimeError(
            f"{function}: the query, key and value have shapes {[list(t.shape) for t in (q, k, v)]}"
            f", but must be ({'batch, length' if dims == 4 else 'tokens'}, heads, size), "
            "with the query's heads a multiple of the others'"
        )
    is_alike = q.dtype == k.dtype == v.dtype and q.device == k.device == v.device
    require(is_alike, function, "the query, key and value must have one dtype and one device")
    require(0 <= dropout < 1, function, "the probability of dropout must be in [0, 1)")


def batched(q: Tensor, k: Tensor, v: Tensor, options: Options) -> Result:
    """On (batch, length, heads, size). The log-sum-exp is (batch, heads, length)."""
    if not _can_fuse(q, k, v, options, q.shape[1] <= k.shape[1]):
        return _plain(q, k, v, options, slice(None))
    window, queries, keys = options.window, q.shape[1], k.shape[1]
    blind = 0
    if window.from_top_left:
        k, v = k[:, :queries], v[:, :queries]
    elif window.right is not None and queries > keys + window.right:
        blind = queries - keys - window.right
    out, statistic = _fused(q[:, blind:], k, v, options, "BSND", [queries - blind], [k.shape[1]])
    if blind:
        out = F.pad(out, (0, 0, 0, 0, blind, 0))
    return Result(out, None if statistic is None else F.pad(statistic, (blind, 0), value=math.inf))


def spans(ends: Sequence[int]) -> list[range]:
    return list(itertools.starmap(range, itertools.pairwise(ends)))


def packed(
    q: Tensor, k: Tensor, v: Tensor, queries: list[range], keys: list[range], options: Options
) -> Result:
    """On (tokens, heads, size), with each sequence's rows. The log-sum-exp is (heads, tokens)."""
    pairs = list(zip(queries, keys, strict=True))
    seeing = [pair for pair in itertools.starmap(options.window.trim, pairs) if all(pair)]
    if not seeing:
        pairs, results = [(range(0), range(0))], [_plain_sequence(q[:0], k[:0], v[:0], options, 0)]
    elif _can_fuse(q, k, v, options, all(len(mine) <= len(seen) for mine, seen in seeing)):
        pairs, results = seeing, [_fused_packed(q, k, v, options, run) for run in _runs(seeing)]
    else:
        results = [
            _plain_sequence(_rows(q, [mine]), _rows(k, [seen]), _rows(v, [seen]), options, entry)
            for entry, (mine, seen) in enumerate(pairs)
        ]
    rows = [mine for mine, _ in pairs]
    out = _spread([result.out for result in results], rows, len(q), 0.0)
    if not options.wants_lse:
        return Result(out, None)
    parts = [result.lse.T for result in results if result.lse is not None]
    return Result(out, _spread(parts, rows, len(q), math.inf).T.contiguous())


def _can_fuse(q: Tensor, k: Tensor, v: Tensor, options: Options, has_enough_keys: bool) -> bool:
    if options.window.from_top_left and options.window.left is not None and not has_enough_keys:
        return False  # the vendor's band starts at the bottom right
    is_in_range = q.shape[-2] <= _MOST_HEADS and v.shape[-1] <= q.shape[-1] <= _WIDEST_HEAD
    is_ordinary = options.bias is None and not options.softcap
    return is_in_range and is_ordinary and suits_fused_ops(q) and v.numel() > 0


def _runs(pairs: list[tuple[range, range]]) -> Iterator[list[tuple[range, range]]]:
    """As many sequences at a time as one call takes."""
    run: list[tuple[range, range]] = []
    tokens = 0
    for pair in pairs:
        longer = max(map(len, pair))
        if run and (len(run) == _MOST_SEQUENCES or tokens + longer > _MOST_TOKENS):
            yield run
            run, tokens = [], 0
        run.append(pair)
        tokens += longer
    yield run


def _rows(tensor: Tensor, rows: list[range]) -> Tensor:
    if all(one.stop == other.start for one, other in itertools.pairwise(rows)):
        return tensor[rows[0].start : rows[-1].stop]
    return tensor.index_select(0, _index(rows, tensor))


def _spread(parts: list[Tensor], rows: list[range], total: int, filler: float) -> Tensor:
    """The inverse of `_rows`."""
    joined = parts[0] if len(parts) == 1 else torch.cat(parts)
    if len(joined) == total:
        return joined
    whole = joined.new_full((total, *joined.shape[1:]), filler)
    return whole.index_copy(0, _index(rows, joined), joined)


def _index(rows: list[range], like: Tensor) -> Tensor:
    parts = [torch.arange(span.start, span.stop, device="cpu") for span in rows]
    return torch.cat(parts).to(like.device)


def _fused_packed(
    q: Tensor, k: Tensor, v: Tensor, options: Options, pairs: list[tuple[range, range]]
) -> Result:
    mine, seen = [queries for queries, _ in pairs], [keys for _, keys in pairs]
    queries, keys = list(map(len, mine)), list(map(len, seen))
    q, k, v = _rows(q, mine), _rows(k, seen), _rows(v, seen)
    out, statistic = _fused(q, k, v, options, "TND", queries, keys)
    if statistic is None:
        return Result(out, None)
    # Whatever its shape says, it holds a block of (heads, length) for each sequence in turn.
    heads = q.shape[1]
    blocks = statistic.flatten().split([heads * length for length in queries])
    return Result(out, torch.cat([block.view(heads, -1) for block in blocks], 1))


def _fused(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    options: Options,
    layout: str,
    queries: list[int],
    keys: list[int],
) -> Result:
    arguments = _masking(options.window, queries, keys)
    if arguments:
        arguments["atten_mask"] = _triangle(q.device)
    if layout == "TND":
        arguments["actual_seq_qlen"] = list(itertools.accumulate(queries))
        arguments["actual_seq_kvlen"] = list(itertools.accumulate(keys))
    out, row_max, row_sum, *_ = torch_npu.npu_fusion_attention(
        *(q, k, v, q.shape[-2], layout),
        scale=_scale(q, options),
        keep_prob=1.0 - options.dropout,
        **arguments,
    )
    if not options.wants_lse:
        return Result(out, None)
    return Result(out, row_max.detach()[..., 0] + row_sum.detach()[..., 0].log())


def _masking(window: Window, queries: list[int], keys: list[int]) -> dict[str, Any]:
    """A limit that hides nothing is dropped, and a missing one becomes the longest length."""
    left = None if window.left is None or window.left >= max(keys) - 1 else window.left
    right = None if window.right is None or window.right >= max(queries) - 1 else window.right
    if window.from_top_left and queries != keys:
        return {"sparse_mode": _TOP_LEFT}
    if left is None and not right:
        return {} if right is None else {"sparse_mode": _BOTTOM_RIGHT}
    return {
        "sparse_mode": _BAND,
        "pre_tockens": max(keys) if left is None else left,
        "next_tockens": max(queries) if right is None else right,
    }


@compile_time_constant
def _triangle(device: torch.device) -> Tensor:
    """The mask that the sparse modes take, whatever the lengths. Every stream may read it."""
    if device in _triangles:
        return _triangles[device]
    with torch.inference_mode(False):  # a later call may save it for a backward pass
        mask = torch.ones(2048, 2048, dtype=torch.bool, device="cpu").triu_(1).to(device)
    if type(mask) is Tensor:  # not a fake one
        _triangles[device] = mask
    return mask


def _scale(q: Tensor, options: Options) -> float:
    return float(q.shape[-1] ** -0.5 if options.scale is None else options.scale)


def _plain_sequence(q: Tensor, k: Tensor, v: Tensor, options: Options, entry: int) -> Result:
    out, lse = _plain(q[None], k[None], v[None], options, slice(entry, entry + 1))
    return Result(out[0], None if lse is None else lse[0])


def _plain(q: Tensor, k: Tensor, v: Tensor, options: Options, entries: slice) -> Result:
    """For what the fused op cannot do. It holds all the scores in memory, in float32."""
    dtype, scale, heads = q.dtype, _scale(q, options), q.shape[2]
    q, k, v = (
        t.to(torch.promote_types(dtype, torch.float32))[:, :, :, None]
        .expand(-1, -1, -1, heads // t.shape[2], -1)
        .flatten(2, 3)
        .transpose(1, 2)
        for t in (q, k, v)
    )
    queries, keys = q.shape[2], k.shape[2]
    with torch.autocast(q.device.type, enabled=False):
        scores = q @ k.mT * scale
        if options.softcap:
            scores = (scores / options.softcap).tanh() * options.softcap
        if options.bias is not None:
            scores = scores + options.bias(entries, queries, keys).to(scores.dtype)
        scores = scores.masked_fill(options.window.hidden(queries, keys, q.device), -math.inf)
        is_blind = (scores == -math.inf).all(-1, keepdim=True)
        weights = scores.masked_fill(is_blind, 0).softmax(-1).masked_fill(is_blind, 0)
        out = (F.dropout(weights, options.dropout) @ v).transpose(1, 2).to(dtype).contiguous()
    if not options.wants_lse:
        return Result(out, None)
    return Result(out, scores.detach().logsumexp(-1).masked_fill(is_blind[..., 0], math.inf))
