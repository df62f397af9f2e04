"""The dimensions along which each operator treats the parts of its inputs separately."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch_npu_go._builtin.fused.attention_layout import is_packed
from torch_npu_go._builtin.fused.base import Arguments

_Places = tuple[int | str | None, ...]


class Split(NamedTuple):
    """`inputs` gives the dimension to split of each tensor that has it, the main one first.

    An entry of `outputs` is a dimension, None for no split, or the name of an input: split as that
    one is, or else a sum over the ranks, as the gradient of a shared input is.
    """

    inputs: dict[str, int]
    outputs: _Places
    counter: str | None = None  # an argument that counts along this dimension
    units: int = 0  # how many indivisible pieces the dimension has, if fewer than its size


def splits_of(op: Any, a: Arguments) -> list[Split]:
    rule = _RULES.get(op.__name__.partition(".")[0])
    return rule(a) if rule else []


def _swiglu(a: Arguments) -> list[Split]:
    dims = [dim for dim in range(a.input.dim()) if dim != a.dim % a.input.dim()]
    return [Split(_at(a, dim, "input", "grad_output"), ("input",)) for dim in dims]


def _norm(main: str, *others: str, outputs: _Places) -> Callable[[Arguments], list[Split]]:
    def rule(a: Arguments) -> list[Split]:
        leading = range(getattr(a, main).dim() - a.gamma.dim())
        return [Split(_at(a, dim, main, *others), outputs) for dim in leading]

    return rule


def _rotary(a: Arguments) -> list[Split]:
    rank = a.input.dim()
    return [
        Split(
            _at(a, dim, "input", "grad") | _unless_shared(a, dim - rank, "r1", "r2"),
            ("input", "r1", "r2"),
        )
        for dim in range(rank - 1)
    ]


def _fusion_attention(a: Arguments) -> list[Split]:
    layout, is_backward = a.input_layout.upper(), hasattr(a, "dy")
    head_dim = layout.index("N" if "N" in layout else "H")
    key_heads = a.head_num * a.key.shape[head_dim] // max(1, a.query.shape[head_dim])

    def split(dim: int, of_scores: int, **more: Any) -> Split:
        inputs = _at(a, dim, "query", "key", "value", "dy", "attention_in")
        inputs |= _at(a, of_scores, "softmax_max", "softmax_sum")
        inputs |= _unless_shared(a, of_scores - 4, "pse", "atten_mask")
        inputs |= _at(a, 0, "sink") if of_scores == 1 else {}
        gradients = [n if getattr(a, n) is not None else None for n in ("pse", "sink")]
        outputs = (dim, dim, dim, *gradients) if is_backward else (dim, of_scores, of_scores)
        return Split(inputs, outputs, **more)

    by_head = split(head_dim, 1, counter="head_num", units=key_heads)
    if is_packed(layout):  # whose statistics are otherwise not laid out as their shape says
        return [by_head] if a.softmax_layout == "TND" else []
    return [by_head] if a.prefix else [by_head, split(layout.index("B"), 0)]


def _scaled_dot_product(a: Arguments) -> list[Split]:
    tensors = ("query", "key", "value", "grad_out", "out", "logsumexp")
    return [
        Split(_at(a, dim, *tensors) | _unless_shared(a, dim - 4, "attn_mask"), (dim, dim, dim))
        for dim in (0, 1)
    ]


def _at(a: Arguments, dim: int, *names: str) -> dict[str, int]:
    return {name: dim for name in names if getattr(a, name, None) is not None}


def _unless_shared(a: Arguments, from_end: int, *names: str) -> dict[str, int]:
    """For tensors that may broadcast along the dimension."""
    shapes = {name: getattr(a, name).shape for name in _at(a, 0, *names)}
    return {
        name: len(shape) + from_end
        for name, shape in shapes.items()
        if len(shape) >= -from_end and shape[from_end] != 1
    }


_RULES: dict[str, Callable[[Arguments], list[Split]]] = {
    "_scaled_dot_product_flash_attention_for_cpu": _scaled_dot_product,
    "_scaled_dot_product_flash_attention_for_cpu_backward": _scaled_dot_product,
    "npu_add_rms_norm": _norm("x1", "x2", outputs=("x1", "x1", "x1")),
    "npu_fusion_attention": _fusion_attention,
    "npu_fusion_attention_grad": _fusion_attention,
    "npu_fusion_attention_grad_v3": _fusion_attention,
    "npu_fusion_attention_v3": _fusion_attention,
    "npu_rms_norm": _norm("input", outputs=("input", "input")),
    "npu_rms_norm_backward": _norm("input", "dy", "rstd", outputs=("input", "gamma")),
    "npu_rotary_mul": _rotary,
    "npu_rotary_mul_backward": _rotary,
    "npu_swiglu": _swiglu,
    "npu_swiglu_backward": _swiglu,
}
