"""The vendor's fused operators, each a class in a module of `ops`. `base` says how to write one."""

from collections.abc import Callable
from typing import Any

import torch

from ..._compat import ON_TORCH_2_0


def register() -> dict[str, Callable[..., Any]]:
    """Define `torch.ops.npu.*`, and return the functions that `torch_npu` exports, by name."""
    if ON_TORCH_2_0:
        return {}

    from . import ops, registry

    operators = ops.discover()
    for operator in operators:
        registry.define(operator)
    names = sorted({operator.name for operator in operators if not operator.hidden})
    return {name: getattr(torch.ops.npu, name) for name in names}
