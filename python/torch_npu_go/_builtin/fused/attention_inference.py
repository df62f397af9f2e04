"""Attention for prefill and decoding, over padded, packed or paged keys."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import attention_kernel as kernel
from .attention_layout import (
    Sizes,
    is_packed,
    measure,
    output_shape,
    packed_spans,
    require_same_batch,
    to_bnsd,
)
from .attention_mask import FULL_MASK, WINDOWED_MASK, Masking, of_entries
from .base import (
    Arguments,
    Operator,
    Unsupported,
    broadcasts,
    require,
    require_floating,
    require_integers,
    require_one_of,
    require_rank,
)

_QUANTISATION = ("quant_scale1", "quant_scale2", "quant_offset2")
_ANTIQUANTISATION = ("dequant_scale1", "dequant_scale2", "antiquant_scale", "antiquant_offset")


class _Request(NamedTuple):
    """What the three operators have in common, once their spellings are undone."""

    a: Arguments
    scale: float
    masking: Masking
    query_lengths: list[int] | None
    key_lengths: list[int] | None
    block_table: Tensor | None = None

    @property
    def layout(self) -> str:
        return str(self.a.input_layout).partition("_")[0]

    @property
    def output_layout(self) -> str:
        return str(self.a.input_layout).rpartition("_")[2]

    @property
    def key_layout(self) -> str:
        """A paged cache has a layout of its own, with pages for the batch."""
        if self.block_table is None:
            return self.layout
        return "BSH" if self.a.key.dim() == 3 else "BNSD"

    @property
    def sizes(self) -> Sizes:
        a = self.a
        return measure(a.query, a.key, a.value, a.num_heads, self.layout, self.key_layout)


class _Inference(Operator):
    layouts: tuple[str, ...] = ("BSH", "BSND", "BNSD")

    def request(self, a: Arguments) -> _Request:
        raise NotImplementedError

    def check(self, a: Arguments) -> None:
        require_one_of("input_layout", a.input_layout, self.layouts)
        _check(self.request(a))

    def fake(self, a: Arguments) -> Any:
        return _empty_outputs(self.request(a))[0]

    def compute(self, a: Arguments) -> Any:
        return _attend(self.request(a))[0]


class PromptFlashAttention(_Inference):
    schema = (
        "npu_prompt_flash_attention(Tensor query, Tensor key, Tensor value, *,"
        " Tensor? padding_mask=None, Tensor? atten_mask=None, Tensor? pse_shift=None,"
        " int[]? actual_seq_lengths=None, Tensor? deq_scale1=None, Tensor? quant_scale1=None,"
        " Tensor? deq_scale2=None, Tensor? quant_scale2=None, Tensor? quant_offset2=None,"
        " int num_heads=1, float scale_value=1.0, int pre_tokens=2147483647, int next_tokens=0,"
        ' str input_layout="BSH", int num_key_value_heads=0, int[]? actual_seq_lengths_kv=None,'
        " int sparse_mode=0) -> Tensor"
    )
    unsupported = ("padding_mask", "deq_scale1", "deq_scale2", *_QUANTISATION)
    layouts = (*_Inference.layouts, "BNSD_BSND", "TND")

    def request(self, a: Arguments) -> _Request:
        masking = Masking(_with_heads(a.atten_mask), a.sparse_mode, a.pre_tokens, a.next_tokens)
        return _Request(a, a.scale_value, masking, a.actual_seq_lengths, a.actual_seq_lengths_kv)


class IncreFlashAttention(_Inference):
    schema = (
        "npu_incre_flash_attention(Tensor query, Tensor key, Tensor value, *,"
        " Tensor? padding_mask=None, Tensor? atten_mask=None, Tensor? pse_shift=None,"
        " SymInt[]? actual_seq_lengths=None, Tensor? antiquant_scale=None,"
        " Tensor? antiquant_offset=None, Tensor? block_table=None, Tensor? dequant_scale1=None,"
        " Tensor? quant_scale1=None, Tensor? dequant_scale2=None, Tensor? quant_scale2=None,"
        " Tensor? quant_offset2=None, Tensor? kv_padding_size=None, int num_heads=1,"
        ' float scale_value=1.0, str input_layout="BSH", int num_key_value_heads=0,'
        " int block_size=0, int inner_precise=1) -> Tensor"
    )
    unsupported = ("padding_mask", "kv_padding_size", *_QUANTISATION, *_ANTIQUANTISATION)

    def request(self, a: Arguments) -> _Request:
        masking = _decoding_mask(a.atten_mask)
        return _Request(a, a.scale_value, masking, None, a.actual_seq_lengths, a.block_table)

    def check(self, a: Arguments) -> None:
        super().check(a)
        queries = self.request(a).sizes.queries
        require(queries == 1, f"query must hold one token for each sequence, not {queries}")


class FusedInferAttentionScore(_Inference):
    schema = (
        "npu_fused_infer_attention_score(Tensor query, Tensor key, Tensor value, *,"
        " Tensor? pse_shift=None, Tensor? atten_mask=None, SymInt[]? actual_seq_lengths=None,"
        " SymInt[]? actual_seq_lengths_kv=None, Tensor? dequant_scale1=None,"
        " Tensor? quant_scale1=None, Tensor? dequant_scale2=None, Tensor? quant_scale2=None,"
        " Tensor? quant_offset2=None, Tensor? antiquant_scale=None, Tensor? antiquant_offset=None,"
        " Tensor? key_antiquant_scale=None, Tensor? key_antiquant_offset=None,"
        " Tensor? value_antiquant_scale=None, Tensor? value_antiquant_offset=None,"
        " Tensor? block_table=None, Tensor? query_padding_size=None, Tensor? kv_padding_size=None,"
        " Tensor? key_shared_prefix=None, Tensor? value_shared_prefix=None,"
        " SymInt[]? actual_shared_prefix_len=None, Tensor? query_rope=None, Tensor? key_rope=None,"
        " Tensor? key_rope_antiquant_scale=None, int num_heads=1, float scale=1.0,"
        ' int pre_tokens=2147483647, int next_tokens=2147483647, str input_layout="BSH",'
        " int num_key_value_heads=0, int sparse_mode=0, int inner_precise=0, int block_size=0,"
        " int antiquant_mode=0, int key_antiquant_mode=0, int value_antiquant_mode=0,"
        " bool softmax_lse_flag=False) -> (Tensor, Tensor)"
    )
    unsupported = (
        *_QUANTISATION,
        *_ANTIQUANTISATION,
        *(
            f"{side}_antiquant_{n}"
            for side in ("key", "value")
            for n in ("scale", "offset", "mode")
        ),
        "antiquant_mode",
        "query_padding_size",
        "kv_padding_size",
        "key_shared_prefix",
        "value_shared_prefix",
        "actual_shared_prefix_len",
        "query_rope",
        "key_rope",
        "key_rope_antiquant_scale",
    )
    layouts = (
        *_Inference.layouts,
        *("BNSD_BSND", "BSH_BNSD", "BSND_BNSD", "BNSD_NBSD", "BSND_NBSD", "BSH_NBSD"),
        *("TND", "NTD", "TND_NTD", "NTD_TND"),
    )

    def request(self, a: Arguments) -> _Request:
        masking = Masking(_with_heads(a.atten_mask), a.sparse_mode, a.pre_tokens, a.next_tokens)
        lengths = a.actual_seq_lengths, a.actual_seq_lengths_kv
        request = _Request(a, a.scale, masking, *lengths, a.block_table)
        decoding = not is_packed(request.layout) and request.sizes.queries == 1
        if decoding and a.sparse_mode in (WINDOWED_MASK, FULL_MASK):
            return request._replace(masking=_decoding_mask(a.atten_mask))
        return request

    def fake(self, a: Arguments) -> tuple[Tensor, Tensor]:
        out, lse = _empty_outputs(self.request(a))
        return out, lse if a.softmax_lse_flag else lse.new_empty(1)

    def compute(self, a: Arguments) -> tuple[Tensor, Tensor]:
        out, lse = _attend(self.request(a))
        return out, lse if a.softmax_lse_flag else lse.new_zeros(1)


def _with_heads(mask: Tensor | None) -> Tensor | None:
    """A 3-D mask is [batch, queries, keys]."""
    return mask[:, None] if mask is not None and mask.dim() == 3 else mask


def _decoding_mask(mask: Tensor | None) -> Masking:
    """With one query there is no window, and a 2-D mask is [batch, keys]."""
    if mask is not None and mask.dim() == 2:
        mask = mask[:, None]
    return Masking(_with_heads(mask), FULL_MASK, 0, 0)


def _check(r: _Request) -> None:
    a, sizes = r.a, r.sizes
    require(
        (a.num_key_value_heads or sizes.heads) == sizes.key_heads,
        f"key has {sizes.key_heads} heads, but num_key_value_heads is {a.num_key_value_heads} "
        "(0 means num_heads)",
    )
    require_one_of("sparse_mode", r.masking.mode, (0, 1, 2, 3, 4))
    require(
        r.masking.mask is not None or not r.masking.takes_pattern,
        f"sparse_mode {r.masking.mode} needs the 2048 x 2048 atten_mask",
    )
    require_floating(pse_shift=a.pse_shift)
    if a.pse_shift is not None:
        if is_packed(r.layout):
            raise Unsupported("pse_shift in a packed layout")
        require_rank("pse_shift", a.pse_shift, 4)
    if r.block_table is None:
        require_same_batch(a.query, a.key, r.layout)
        return
    require_integers(block_table=r.block_table)
    require_rank("block_table", r.block_table, 2)
    require(r.key_lengths, "block_table needs the length of each sequence's keys")
    require(
        a.block_size == sizes.keys > 0,
        f"block_size is {a.block_size}, but a page of key holds {sizes.keys} tokens",
    )


def _empty_outputs(r: _Request) -> tuple[Tensor, Tensor]:
    query, sizes = r.a.query, r.sizes
    rows = output_shape(sizes, "TN" if is_packed(r.layout) else "BNS")
    out = query.new_empty(output_shape(sizes, r.output_layout))
    return out, query.new_empty((*rows, 1), dtype=torch.float32)


def _attend(r: _Request) -> tuple[Tensor, Tensor]:
    """Padding rows get an output of zero, and the log-sum-exp of nothing, -inf."""
    out, lse = _empty_outputs(r)
    heads = r.a.num_heads
    query = to_bnsd(r.a.query, r.layout, heads)
    out_view = to_bnsd(out.zero_(), r.output_layout, heads)
    lse_view = to_bnsd(lse.fill_(-torch.inf), "TND" if is_packed(r.layout) else "BNSD", heads)
    spans = _spans(r.query_lengths, "actual_seq_lengths", r.layout, r.sizes.batch, query.shape[2])
    keys_and_values = _keys_and_values(r, len(spans))
    for index, (span, (key, value)) in enumerate(zip(spans, keys_and_values, strict=True)):
        entry = slice(index, index + 1)
        scores = (len(spans), heads, query[span].shape[2], key.shape[2])
        masking = r.masking
        if masking.mask is not None and not masking.takes_pattern:
            masking = masking._replace(mask=_corner("atten_mask", masking.mask, scores))
        masking.check(scores)
        masking.check_pattern(max(scores[2:]))
        bias = r.a.pse_shift
        if bias is not None:
            bias = of_entries(_corner("pse_shift", bias, scores), entry)
        seen = masking.visibility(entry, *scores[2:])
        result = kernel.forward(kernel.Problem(query[span], key, value, r.scale, seen, bias))
        out_view[span] = result.out
        lse_view[span] = result.row_max + result.row_sum.log()
    return out, lse


def _corner(name: str, per_score: Tensor, scores: tuple[int, ...]) -> Tensor:
    """Masks and biases may be padded beyond a sequence's queries and keys."""
    require_rank(name, per_score, 2, 3, 4)
    corner = per_score[..., : scores[2], : scores[3]]
    require(
        corner.shape[-1] == scores[3] and broadcasts(corner.shape, scores),
        f"{name} of shape {list(per_score.shape)} does not cover scores of shape {list(scores)}",
    )
    return corner


def _keys_and_values(r: _Request, count: int) -> Iterator[tuple[Tensor, ...]]:
    sizes = r.sizes
    both = [to_bnsd(tensor, r.key_layout, sizes.key_heads) for tensor in (r.a.key, r.a.value)]
    name = "the lengths of the keys"
    if r.block_table is None:
        spans = _spans(r.key_lengths, name, r.layout, count, sizes.keys)
        require(len(spans) == count, f"there are {count} query lengths and {len(spans)} for keys")
        yield from (tuple(tensor[span] for tensor in both) for span in spans)
        return
    require(len(r.block_table) >= count, f"block_table needs a row for each of {count} sequences")
    capacity = r.block_table.shape[1] * sizes.keys
    for row, length in enumerate(_lengths(r.key_lengths, name, count, capacity)):
        pages = r.block_table[row, : -(-length // sizes.keys)]
        require(
            ((pages >= 0) & (pages < len(both[0]))).all(),
            f"row {row} of block_table names a page outside the cache's {len(both[0])}",
        )
        gathered = (cache.index_select(0, pages).transpose(0, 1).flatten(1, 2) for cache in both)
        yield tuple(tensor[None, :, :length] for tensor in gathered)


def _spans(
    given: list[int] | None, name: str, layout: str, batch: int, tokens: int
) -> list[tuple[slice, ...]]:
    """Return each sequence's index into a [B, N, S, D] view."""
    if is_packed(layout):
        return [(slice(None), slice(None), span) for span in packed_spans(name, given, tokens)]
    lengths = _lengths(given, name, batch, tokens)
    return [(slice(b, b + 1), slice(None), slice(length)) for b, length in enumerate(lengths)]


def _lengths(given: list[int] | None, name: str, batch: int, limit: int) -> list[int]:
    lengths = given or [limit]
    lengths = lengths * batch if len(lengths) == 1 else lengths[:batch]
    require(
        len(lengths) == batch and all(0 <= length <= limit for length in lengths),
        f"{name} must be one length, or one for each of {batch} sequences, "
        f"from 0 to {limit}, not {given}",
    )
    return lengths


OPERATORS = (PromptFlashAttention(), IncreFlashAttention(), FusedInferAttentionScore())
