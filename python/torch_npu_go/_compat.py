"""What Python needs to know of torch's version. A patch's range of versions is in its row."""

from collections.abc import Callable
from typing import TypeVar

import torch

_Function = TypeVar("_Function", bound=Callable[..., object])

# The built-in runtime loads only on torch 2.0 and from 2.7, so it has no other case to tell apart.
ON_TORCH_2_0 = torch.__version__.startswith("2.0.")


def compile_time_constant(function: _Function) -> _Function:
    """`torch.compiler.assume_constant_result`, on any torch and without importing dynamo."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function
