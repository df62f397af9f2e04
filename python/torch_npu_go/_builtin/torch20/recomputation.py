"""Activation checkpointing, which in torch 2.0 rewinds only the CPU's and CUDA's generators.

Left so, it would recompute with other dropout masks, and give wrong gradients.
"""

from typing import Any

import torch

from torch_npu import npu

from .wrapping import Function, around


@around
def reentrant(original: Function, ctx: Any, function: Function, rewinds: bool, *args: Any) -> Any:
    return original(ctx, _repeatable(function) if rewinds else function, rewinds, *args)


@around
def not_reentrant(
    original: Function, function: Function, rewinds: bool = True, /, *args: Any, **kwargs: Any
) -> Any:
    return original(_repeatable(function) if rewinds else function, rewinds, *args, **kwargs)


def _repeatable(function: Function) -> Function:
    """Each later call draws the numbers that the first did, and leaves the generators alone."""
    first: dict[torch.device, torch.Tensor] = {}

    def run(*args: Any, **kwargs: Any) -> Any:
        tensors = [value for value in (*args, *kwargs.values()) if isinstance(value, torch.Tensor)]
        now = {t.device: npu.get_rng_state(t.device) for t in tensors if t.device.type == "npu"}
        if not first:
            first.update(now)
            return function(*args, **kwargs)
        restore(first)
        try:
            return function(*args, **kwargs)
        finally:
            restore(now)

    def restore(states: dict[torch.device, torch.Tensor]) -> None:
        for device, state in states.items():
            npu.set_rng_state(state, device)

    return run
