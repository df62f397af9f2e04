"""The vendor's fused operators, composed of PyTorch operations: a module for each family."""

from collections.abc import Callable
from typing import Any

import torch


def register() -> dict[str, Callable[..., Any]]:
    """Define `torch.ops.npu.*`, and return the functions that `torch_npu` exports, by name."""
    if torch.__version__ < "2.7":
        return {}

    from . import (
        activation,
        adam,
        attention_inference,
        attention_training,
        grouped_matmul,
        moe,
        norm,
        registry,
        rotary,
        shorthands,
        sign_bits,
    )

    families = (
        activation,
        adam,
        attention_inference,
        attention_training,
        grouped_matmul,
        moe,
        norm,
        rotary,
        shorthands,
        sign_bits,
    )
    for family in families:
        for operator in family.OPERATORS:
            registry.define(operator)
    return {name: getattr(torch.ops.npu, name) for name in registry.names()}
