"""`flash_attn.layers.rotary`. The tables are (positions, half of the size that is rotated)."""

import itertools

import torch
from torch import Tensor

import torch_npu

from .arguments import require
from .cards import suits_fused_ops

# From op-plugin's page on npu_rotary_mul.
_SIZE_LIMIT, _BATCH_TIMES_HEADS_LIMIT = 896, 1000


def rotate_half(x: Tensor, interleaved: bool = False) -> Tensor:
    pairs, dim = (x.unflatten(-1, (-1, 2)), -1) if interleaved else (x.unflatten(-1, (2, -1)), -2)
    return torch.stack((-pairs.select(dim, 1), pairs.select(dim, 0)), dim).flatten(-2)


def _for_heads(table: Tensor, interleaved: bool) -> Tensor:
    return torch.stack((table, table), -1 if interleaved else -2).flatten(-2).unsqueeze(-2)


def apply_rotary_emb_torch(
    x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False
) -> Tensor:
    """The tables have a row for each token, and the result has the widest of the three dtypes."""
    size = 2 * cos.shape[-1]
    turned = rotate_half(x[..., :size], interleaved) * _for_heads(sin, interleaved)
    return _with_rest(x[..., :size] * _for_heads(cos, interleaved) + turned, x)


def _with_rest(rotated: Tensor, x: Tensor) -> Tensor:
    size = rotated.shape[-1]
    return rotated if size == x.shape[-1] else torch.cat((rotated, x[..., size:].to(rotated)), -1)


def apply_rotary_emb(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    interleaved: bool = False,
    inplace: bool = False,
    seqlen_offsets: int | Tensor = 0,
    cu_seqlens: Tensor | None = None,
    max_seqlen: int | None = None,
) -> Tensor:
    """On (batch, length, heads, size), or with `cu_seqlens` on (tokens, heads, size)."""
    if not (
        x.dim() == (4 if cu_seqlens is None else 3)
        and cos.dim() == 2
        and cos.shape == sin.shape
        and 2 * cos.shape[1] <= x.shape[-1]
    ):
        raise RuntimeError(
            f"apply_rotary_emb: tables of shapes {list(cos.shape)} and {list(sin.shape)} do not "
            f"fit {list(x.shape)}, which must be (batch, length, heads, size), "
            "or (tokens, heads, size) with cu_seqlens"
        )
    batch = x if cu_seqlens is None else x[None]
    rows = _positions(batch.shape[1], seqlen_offsets, cu_seqlens, cos)
    # The backward pass needs the values that an update in place is about to replace.
    batch = batch.clone() if inplace and x.requires_grad else batch
    out = _rotate(batch, cos.detach()[rows], sin.detach()[rows], interleaved).view(x.shape)
    return _stored(out, x) if inplace else out


apply_rotary_emb_func = apply_rotary_emb


def apply_rotary(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    seqlen_offsets: int | Tensor = 0,
    cu_seqlens: Tensor | None = None,
    max_seqlen: int | None = None,
    interleaved: bool = False,
    inplace: bool = False,
    conjugate: bool = False,
) -> Tensor:
    """The kernel under `apply_rotary_emb`, which autograd does not see."""
    options = interleaved, inplace, seqlen_offsets, cu_seqlens
    out = apply_rotary_emb(x.detach(), cos, -sin if conjugate else sin, *options)
    return x if inplace else out


def _positions(
    length: int, offsets: int | Tensor, cu_seqlens: Tensor | None, table: Tensor
) -> tuple[None, slice] | Tensor:
    """An index into a table, which makes it (1 or batch, length, size)."""
    too_short = "cos and sin have fewer rows than there are positions"
    if cu_seqlens is None and not isinstance(offsets, Tensor):
        require(0 <= offsets <= len(table) - length, "apply_rotary_emb", too_short)
        return None, slice(offsets, offsets + length)
    starts = torch.as_tensor(offsets, device="cpu").long().reshape(-1, 1)
    if cu_seqlens is None:
        rows = starts + torch.arange(length, device="cpu")
    else:
        ends = cu_seqlens.tolist()
        rows = torch.zeros(1, length, dtype=torch.int64, device="cpu")
        each = zip(starts.expand(len(ends) - 1, 1), itertools.pairwise(ends), strict=True)
        for start, (first, end) in each:
            rows[0, first:end] = start + torch.arange(end - first, device="cpu")
    require(((rows >= 0) & (rows < len(table))).all(), "apply_rotary_emb", too_short)
    return rows.to(table.device)


def _rotate(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    size = 2 * cos.shape[-1]
    is_in_range = size < _SIZE_LIMIT and x.shape[0] * x.shape[2] < _BATCH_TIMES_HEADS_LIMIT
    # Only the vendor's newer releases rotate interleaved pairs.
    if interleaved or not is_in_range or not suits_fused_ops(x):
        wide = torch.promote_types(x.dtype, torch.float32)
        rotated = apply_rotary_emb_torch(x.to(wide), cos.to(wide), sin.to(wide), interleaved)
        return rotated.to(x.dtype).contiguous()
    dtype = x.dtype if cos.dtype == x.dtype else torch.float32
    tables = (_for_heads(table.to(dtype), False) for table in (cos, sin))
    rotated = torch_npu.npu_rotary_mul(x[..., :size].to(dtype), *tables)
    return _with_rest(rotated.to(x.dtype), x).contiguous()


def _stored(result: Tensor, target: Tensor) -> Tensor:
    """As in flash_attn, autograd does not see the write, and gradients flow through the result."""
    target.data.copy_(result.detach())
    return result if result.requires_grad else target


def apply_rotary_emb_qkv_(
    qkv: Tensor,
    cos: Tensor,
    sin: Tensor,
    cos_k: Tensor | None = None,
    sin_k: Tensor | None = None,
    interleaved: bool = False,
    seqlen_offsets: int | Tensor = 0,
    num_heads_q: int | None = None,
) -> Tensor:
    """On (batch, length, 3, heads, size), or on all three's heads in a row with `num_heads_q`."""
    heads = qkv.shape[3] if qkv.dim() == 5 else num_heads_q or 0
    require(heads, "apply_rotary_emb_qkv_", "num_heads_q is needed unless qkv has 5 dimensions")
    in_a_row = qkv.flatten(2, -2).clone()
    others = (in_a_row.shape[2] - heads) // 2
    q, k, v = in_a_row.split([heads, others, others], 2)
    options = interleaved, False, seqlen_offsets
    q = apply_rotary_emb(q, cos, sin, *options)
    cos, sin = cos if cos_k is None else cos_k, sin if sin_k is None else sin_k
    k = apply_rotary_emb(k, cos, sin, *options)
    return _stored(torch.cat((q, k, v), 2).view(qkv.shape), qkv)


def apply_rotary_emb_kv_(
    kv: Tensor,
    cos: Tensor,
    sin: Tensor,
    interleaved: bool = False,
    seqlen_offsets: int | Tensor = 0,
) -> Tensor:
    k, v = kv.clone().unbind(2)
    k = apply_rotary_emb(k, cos, sin, interleaved, False, seqlen_offsets)
    return _stored(torch.stack((k, v), 2), kv)


class RotaryEmbedding(torch.nn.Module):
    """With `scale_base`, it is XPos. Subclasses rely on the names of the cached tables."""

    inv_freq: Tensor
    scale: Tensor | None

    def __init__(
        self,
        dim: int,
        base: float = 10000.0,
        interleaved: bool = False,
        scale_base: float | None = None,
        device: torch.device | str | None = None,
    ) -> None:
        super().__init__()
        self.dim, self.base = dim, float(base)
        self.interleaved, self.scale_base = interleaved, scale_base
        self.register_buffer("inv_freq", self._compute_inv_freq(device), persistent=False)
        scale = None if scale_base is None else (self._fractions(device) + 0.4) / 1.4
        self.register_buffer("scale", scale, persistent=False)
        self._seq_len_cached = 0
        self._cos_cached = self._sin_cached = torch.empty(0)
        self._cos_k_cached: Tensor | None = None
        self._sin_k_cached: Tensor | None = None

    def _fractions(self, device: torch.device | str | None) -> Tensor:
        return torch.arange(0, self.dim, 2, device=device, dtype=torch.float32) / self.dim

    def _compute_inv_freq(self, device: torch.device | str | None = None) -> Tensor:
        return torch.pow(self.base, self._fractions(device)).reciprocal()

    def _update_cos_sin_cache(
        self, seqlen: int, device: torch.device | None = None, dtype: torch.dtype | None = None
    ) -> None:
        cached = self._cos_cached
        if seqlen <= self._seq_len_cached and (cached.device, cached.dtype) == (device, dtype):
            return
        with torch.inference_mode(False):  # training may use these later
            positions = torch.arange(seqlen, device=device, dtype=torch.float32)[:, None]
            is_exact = self.inv_freq.dtype == torch.float32
            angles = positions * (self.inv_freq if is_exact else self._compute_inv_freq(device))
            cos, sin = angles.cos(), angles.sin()
            if self.scale is not None and self.scale_base is not None:
                scale = self.scale.float() ** ((positions - seqlen // 2) / self.scale_base)
                self._cos_k_cached = (cos / scale).to(dtype=dtype)
                self._sin_k_cached = (sin / scale).to(dtype=dtype)
                cos, sin = cos * scale, sin * scale
            self._cos_cached, self._sin_cached = cos.to(dtype=dtype), sin.to(dtype=dtype)
        self._seq_len_cached = seqlen

    def forward(
        self,
        qkv: Tensor,
        kv: Tensor | None = None,
        seqlen_offset: int | Tensor = 0,
        max_seqlen: int | None = None,
        num_heads_q: int | None = None,
    ) -> Tensor | tuple[Tensor, Tensor]:
        """In place. With `kv`, the first argument is the query alone."""
        if max_seqlen is None and isinstance(seqlen_offset, int):
            max_seqlen = qkv.shape[1] + seqlen_offset
        if max_seqlen is not None:
            self._update_cos_sin_cache(max_seqlen, qkv.device, qkv.dtype)
        for_q = self._cos_cached, self._sin_cached
        cos_k, sin_k = self._cos_k_cached, self._sin_k_cached
        for_k = for_q if cos_k is None or sin_k is None else (cos_k, sin_k)
        options = self.interleaved, seqlen_offset
        if kv is None:
            return apply_rotary_emb_qkv_(qkv, *for_q, *for_k, *options, num_heads_q)
        q = apply_rotary_emb(qkv, *for_q, self.interleaved, True, seqlen_offset)
        return q, apply_rotary_emb_kv_(kv, *for_k, *options)
