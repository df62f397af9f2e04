"""`xformers.ops`: attention, and what is commonly imported with it."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from . import attention
from . import xformers_biases as biases
from .arguments import refuse, require

_FUNCTION = "memory_efficient_attention"


def memory_efficient_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_bias: Tensor | biases.AttentionBias | None = None,
    p: float = 0.0,
    scale: float | None = None,
    *,
    op: Any = None,
    output_dtype: torch.dtype | None = None,
) -> Tensor:
    """On (batch, length, ..., size), with no heads, or heads, or groups and heads."""
    refuse(_FUNCTION, "It names a GPU's kernel: pass None.", op=op not in (None, (None, None)))
    refuse(_FUNCTION, "Cast the inputs.", output_dtype=output_dtype not in (None, query.dtype))
    refuse(
        _FUNCTION,
        "Pass a tensor, or one of the stand-in's own masks.",
        attn_bias=not (attn_bias is None or isinstance(attn_bias, Tensor) or _is_ours(attn_bias)),
    )
    is_alike = query.dim() == key.dim() == value.dim() and 3 <= query.dim() <= 5
    require(is_alike, _FUNCTION, "the query, key and value must all have 3, 4 or 5 dimensions")
    q, k, v = (t.unsqueeze(2) if t.dim() == 3 else t.flatten(2, -2) for t in (query, key, value))
    attention.check(_FUNCTION, 4, q, k, v, p)

    window = attn_bias.window if isinstance(attn_bias, biases.AttentionBias) else attention.Window()
    options = attention.Options(window, scale, p)
    if isinstance(attn_bias, biases.LowerTriangularMaskWithTensorBias):
        attn_bias = attn_bias._bias
    if isinstance(attn_bias, Tensor):
        scores = (len(q), *query.shape[2:-1], q.shape[1], k.shape[1])
        bias = attn_bias.expand(scores).reshape(len(q), q.shape[2], *scores[-2:])
        options = options._replace(bias=lambda *_: bias)
    if isinstance(attn_bias, biases.BlockDiagonalMask):
        require(len(q) == 1, _FUNCTION, "a block-diagonal mask needs a batch of one")
        attn_bias.check(q.shape[1], k.shape[1])
        rows = attn_bias.q_seqinfo.spans, attn_bias.k_seqinfo.spans
        out = attention.packed(q[0], k[0], v[0], *rows, options).out
    else:
        out = attention.batched(q, k, v, options).out
    return out.reshape(*query.shape[:-1], value.shape[-1])


def _is_ours(bias: object) -> bool:
    """A subclass that has its own `materialize` is not described by its window."""
    return getattr(type(bias), "materialize", None) in (
        biases.AttentionBias.materialize,
        biases.LowerTriangularMaskWithTensorBias.materialize,
    )


memory_efficient_attention_forward = torch.no_grad()(memory_efficient_attention)


def unbind(x: Tensor, dim: int) -> tuple[Tensor, ...]:
    return x.unbind(dim)


def index_select_cat(sources: Sequence[Tensor], indices: Sequence[Tensor]) -> Tensor:
    pairs = zip(sources, indices, strict=True)
    return torch.cat([source.index_select(0, index).flatten() for source, index in pairs])


def scaled_index_add(
    input: Tensor, index: Tensor, source: Tensor, scaling: Tensor | None = None, alpha: float = 1.0
) -> Tensor:
    """In place."""
    scaled = source if scaling is None else source * scaling
    return input.index_add_(0, index, scaled.to(input.dtype), alpha=alpha)


class SwiGLU(torch.nn.Module):
    def __init__(
        self,
        in_features: int,
        hidden_features: int,
        out_features: int | None = None,
        bias: bool = True,
        *,
        _pack_weights: bool = True,
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features or in_features
        self.hidden_features = hidden = hidden_features or in_features
        self.w12 = torch.nn.Linear(in_features, 2 * hidden, bias) if _pack_weights else None
        if not _pack_weights:
            self.w1, self.w2 = (torch.nn.Linear(in_features, hidden, bias) for _ in range(2))
        self.w3 = torch.nn.Linear(hidden, self.out_features, bias)

    def forward(self, x: Tensor) -> Tensor:
        gate, up = (self.w1(x), self.w2(x)) if self.w12 is None else self.w12(x).chunk(2, -1)
        out: Tensor = self.w3(F.silu(gate) * up)
        return out
