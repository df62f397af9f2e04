"""Tells `torch.utils.flop_counter`, once something has imported it, what the operators cost."""

from types import ModuleType
from typing import Any

from . import registry, sdpa
from .overload import Overload


def install(flop_counter: ModuleType) -> None:
    def add(overload: Overload) -> None:
        def count(*args: Any, out_val: Any = None, **kwargs: Any) -> int:
            return overload.operator.flops(overload.bind(args, kwargs))

        # torch keeps one formula for all the overloads of a name.
        packet = overload.op.overloadpacket
        if overload.operator.overrides("flops") and packet not in flop_counter.flop_registry:
            flop_counter.register_flop_formula(packet, get_raw=True)(count)

    registry.for_each_kernel(add)

    def forward(query: Any, key: Any, value: Any, *_args: Any, **_kwargs: Any) -> int:
        return int(flop_counter.sdpa_flop_count(query, *_with_heads(query[1], key, value)))

    def backward(query: Any, key: Any, value: Any, *_args: Any, **_kwargs: Any) -> int:
        out, operands = (*query[:3], value[3]), _with_heads(query[1], key, value)
        return int(flop_counter.sdpa_backward_flop_count(out, query, *operands))

    for op, formula in ((sdpa.FORWARD, forward), (sdpa.BACKWARD, backward)):
        if op.overloadpacket not in flop_counter.flop_registry:
            flop_counter.register_flop_formula(op.overloadpacket)(formula)


def _with_heads(heads: int, *shapes: Any) -> list[tuple[int, ...]]:
    return [(batch, heads, tokens, size) for batch, _, tokens, size in shapes]
