"""The functions of `flash_attn.flash_attn_interface`."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import attention
from .arguments import refuse, require
from .rotary import apply_rotary_emb

WindowSize = Sequence[int]


def flash_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: WindowSize = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """Attention on (batch, length, heads, size). A causal mask starts at the bottom right."""
    attention.check("flash_attn_func", 4, q, k, v, dropout_p)
    _check_wishes(dropout_p, deterministic, return_attn_probs, q, k, v)
    scores = softmax_scale, causal, window_size, softcap, alibi_slopes
    options = _options(q, len(q), dropout_p, *scores, return_attn_probs)
    return _answer(attention.batched(q, k, v, options))


def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: WindowSize = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: Tensor | None = None,
) -> Any:
    """Attention on (tokens, heads, size). The host waits, to read the lengths."""
    function = "flash_attn_varlen_func"
    queries = keys = _spans("cu_seqlens_q", cu_seqlens_q)
    if cu_seqlens_k is not cu_seqlens_q:
        keys = _spans("cu_seqlens_k", cu_seqlens_k)
    require(len(queries) == len(keys), function, "cu_seqlens_q and cu_seqlens_k differ in length")
    if block_table is not None:
        places = _places(k, [range(len(span)) for span in keys], None, block_table)
        k, v, keys = k[places], v[places], _end_to_end(keys)
    attention.check(function, 3, q, k, v, dropout_p)
    for name, rows, tensor in ("q", queries, q), ("k", keys, k):
        problem = f"cu_seqlens_{name} goes past the last token of {name}"
        require(not rows or rows[-1].stop <= len(tensor), function, problem)
    _check_wishes(dropout_p, deterministic, return_attn_probs, q, k, v)
    scores = softmax_scale, causal, window_size, softcap, alibi_slopes
    options = _options(q, len(queries), dropout_p, *scores, return_attn_probs)
    return _answer(attention.packed(q, k, v, queries, keys, options))


def flash_attn_qkvpacked_func(qkv: Tensor, *args: Any, **kwargs: Any) -> Any:
    q, k, v = _unpack("qkv", qkv, 5)
    return flash_attn_func(q, k, v, *args, **kwargs)


def flash_attn_kvpacked_func(q: Tensor, kv: Tensor, *args: Any, **kwargs: Any) -> Any:
    k, v = _unpack("kv", kv, 5)
    return flash_attn_func(q, k, v, *args, **kwargs)


def flash_attn_varlen_qkvpacked_func(
    qkv: Tensor, cu_seqlens: Tensor, max_seqlen: int, *args: Any, **kwargs: Any
) -> Any:
    q, k, v = _unpack("qkv", qkv, 4)
    lengths = cu_seqlens, cu_seqlens, max_seqlen, max_seqlen
    return flash_attn_varlen_func(q, k, v, *lengths, *args, **kwargs)


def flash_attn_varlen_kvpacked_func(q: Tensor, kv: Tensor, *args: Any, **kwargs: Any) -> Any:
    k, v = _unpack("kv", kv, 4)
    return flash_attn_varlen_func(q, k, v, *args, **kwargs)


@torch.no_grad()
def _flash_attn_forward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float,
    softmax_scale: float,
    causal: bool,
    window_size_left: int,
    window_size_right: int,
    softcap: float,
    alibi_slopes: Tensor | None,
    return_softmax: bool,
) -> tuple[Tensor, ...]:
    """For code that merges partial results. Without dropout, the last two results are empty."""
    remedy = "Use flash_attn_func."
    refuse("_flash_attn_forward", remedy, dropout_p=dropout_p, return_softmax=return_softmax)
    scores = softmax_scale, causal, (window_size_left, window_size_right), softcap, alibi_slopes
    results = flash_attn_func(q, k, v, 0.0, *scores, return_attn_probs=True)
    return *results, q.new_empty(0, dtype=torch.int64)


@torch.no_grad()
def flash_attn_with_kvcache(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    rotary_cos: Tensor | None = None,
    rotary_sin: Tensor | None = None,
    cache_seqlens: int | Tensor | None = None,
    cache_batch_idx: Tensor | None = None,
    cache_leftpad: Tensor | None = None,
    block_table: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: WindowSize = (-1, -1),
    softcap: float = 0.0,
    rotary_interleaved: bool = True,
    alibi_slopes: Tensor | None = None,
    num_splits: int = 0,
    return_softmax_lse: bool = False,
) -> Any:
    """Append `k` and `v` to the caches, and attend to a copy of what those hold.

    `num_splits` only tunes a GPU's kernel.
    """
    function, batch = "flash_attn_with_kvcache", len(q)
    attention.check(function, 4, q[:0], k_cache[:0], v_cache[:0], 0.0)
    room = k_cache.shape[1] * (1 if block_table is None else block_table.shape[1])
    ends = _for_each("cache_seqlens", room if cache_seqlens is None else cache_seqlens, batch)
    starts = _for_each("cache_leftpad", 0 if cache_leftpad is None else cache_leftpad, batch)
    require((k is None) == (v is None), function, "give both k and v, or neither")
    require(k is not None or rotary_cos is None, function, "rotary_cos needs k and v")
    if k is not None and v is not None:
        if rotary_cos is not None:
            assert rotary_sin is not None, f"{function}: rotary_cos needs rotary_sin"
            at, tables = torch.tensor(ends, device="cpu"), (rotary_cos, rotary_sin)
            k = apply_rotary_emb(k, *tables, rotary_interleaved, seqlen_offsets=at)
            # With no mask, all of a sequence's queries are at one position.
            is_masked = causal or max(window_size) >= 0
            rows = q if is_masked else q.flatten(1, 2)[:, None]
            q = apply_rotary_emb(rows, *tables, rotary_interleaved, seqlen_offsets=at).view_as(q)
        added = [range(end, end + k.shape[1]) for end in ends]
        places = _places(k_cache, added, cache_batch_idx, block_table)
        k_cache[places], v_cache[places] = k.flatten(0, 1), v.flatten(0, 1)
        ends = [span.stop for span in added]
    held = list(map(range, starts, ends))
    places = _places(k_cache, held, cache_batch_idx, block_table)
    scores = softmax_scale, causal, window_size, softcap, alibi_slopes
    out, lse = attention.packed(
        q.flatten(0, 1),
        k_cache[places],
        v_cache[places],
        _end_to_end([range(q.shape[1])] * batch),
        _end_to_end(held),
        _options(q, batch, 0.0, *scores, return_softmax_lse),
    )
    out = out.unflatten(0, q.shape[:2])
    return out if lse is None else (out, lse.unflatten(1, q.shape[:2]).transpose(0, 1))


def _options(
    q: Tensor,
    batch: int,
    dropout: float,
    scale: float | None,
    causal: bool,
    window_size: WindowSize,
    softcap: float,
    slopes: Tensor | None,
    wants_lse: bool,
) -> attention.Options:
    left, right = (None if size < 0 else int(size) for size in window_size)
    window = attention.Window(left, 0 if causal else right)
    options = attention.Options(window, scale, dropout, max(softcap, 0.0), None, wants_lse)
    if slopes is None:
        return options
    heads = q.shape[-2]
    is_fitting = slopes.shape in ((heads,), (batch, heads))
    require(is_fitting, "flash_attn", "alibi_slopes must be (heads,) or (batch, heads)")
    of_each = slopes.detach().expand(batch, heads)

    def alibi(entries: slice, queries: int, keys: int) -> Tensor:
        return -of_each[entries, :, None, None] * attention.offsets(queries, keys, q.device).abs()

    return options._replace(bias=alibi)


def _check_wishes(dropout: float, deterministic: bool, wants_weights: bool, *qkv: Tensor) -> None:
    refuse(
        "flash_attn",
        "A card does not return the weights that dropout kept. It works with dropout_p=0.",
        return_attn_probs=wants_weights and dropout,
    )
    if deterministic and torch.is_grad_enabled() and any(t.requires_grad for t in qkv):
        refuse(
            "flash_attn",
            "A card has one switch for all ops: call torch.use_deterministic_algorithms(True).",
            deterministic=not torch.are_deterministic_algorithms_enabled(),
        )


def _answer(result: attention.Result) -> Any:
    return result.out if result.lse is None else (*result, result.out.new_empty(0))


def _unpack(name: str, tensor: Tensor, dims: int) -> tuple[Tensor, ...]:
    if tensor.dim() != dims or tensor.shape[-3] != len(name):
        raise RuntimeError(
            f"flash_attn: {name} has the shape {list(tensor.shape)}, but needs {dims} dimensions, "
            f"which end in ({len(name)}, heads, size)"
        )
    return tensor.unbind(-3)


def _spans(name: str, cumulative: Tensor) -> list[range]:
    is_list = cumulative.dim() == 1 and len(cumulative) and not cumulative.is_floating_point()
    ends = cumulative.tolist()
    is_valid = is_list and ends[0] >= 0 and ends == sorted(ends)
    require(is_valid, "flash_attn", f"{name} must be running totals of lengths, as in [0, 3, 8]")
    return attention.spans(ends)


def _end_to_end(spans: list[range]) -> list[range]:
    return attention.spans([0, *itertools.accumulate(map(len, spans))])


def _for_each(name: str, numbers: int | Tensor, batch: int) -> list[int]:
    listed = numbers.tolist() if isinstance(numbers, Tensor) else numbers
    each = listed if isinstance(listed, list) else [listed] * batch
    require(len(each) == batch, "flash_attn", f"{name} needs one number for each sequence")
    return each


def _places(
    cache: Tensor, positions: list[range], rows: Tensor | None, block_table: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The indices in a cache's first two dimensions of some positions of each sequence."""
    page = cache.shape[1]
    if block_table is None:
        block_table = (torch.arange(len(cache), device="cpu") if rows is None else rows)[:, None]
    table = block_table.cpu().long()
    room = page * table.shape[1]
    require(
        len(positions) <= len(table) and all(0 <= p.start <= p.stop <= room for p in positions),
        "flash_attn",
        f"the cache holds {len(table)} sequences of {room} tokens, and the lengths do not fit it",
    )
    each = [torch.arange(span.start, span.stop, device="cpu") for span in positions]
    blocks = torch.cat([table[entry, at // page] for entry, at in enumerate(each)])
    return blocks.to(cache.device), (torch.cat(each) % page).to(cache.device)
