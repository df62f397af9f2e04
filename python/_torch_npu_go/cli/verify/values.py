"""Tensors for trials. They are made on the CPU and copied, so that making one breaks no rule."""

import math

import torch


def t(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """Floats in (0.1, 0.9), which nearly every function takes, or ones."""
    if dtype.is_floating_point or dtype.is_complex:
        values = torch.linspace(0.11, 0.89, math.prod(shape)).reshape(shape)
    else:
        values = torch.ones(shape)
    return values.to(dtype).to("npu")
