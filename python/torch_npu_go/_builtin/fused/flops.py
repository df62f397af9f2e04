"""Tells `torch.utils.flop_counter`, once something has imported it, what the operators cost."""

from types import ModuleType
from typing import Any

from . import registry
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
