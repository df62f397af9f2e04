"""Makes the NPU's HF32 switches follow CUDA's TF32 switches."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

from _torch_npu_go import runtime

from ._engine.slots import Slot, load

# CUDA's switches as last seen. They start out as the NPU's do. Only a change is passed on, since
# dynamo writes them back after each compilation, which must not undo a choice of `allow_hf32`.
_seen = {"matmul": False, "conv": True}


def setter(original: Callable[..., None]) -> Callable[..., None]:
    def set_and_pass_on(*args: Any, **kwargs: Any) -> None:
        original(*args, **kwargs)
        _pass_on_changes()

    return set_and_pass_on


@contextlib.contextmanager
def follow(cudnn_switch: Slot) -> Iterator[None]:
    """cuDNN's property holds on to its setter. What was set before the mapping counts too."""
    own_setter = Slot(cudnn_switch.get(), "setter")
    with own_setter.holding(setter(own_setter.get())):
        _pass_on_changes()
        yield


def _pass_on_changes() -> None:
    for op, was_allowed in _seen.items():
        if _allows_tf32(op) != was_allowed:
            _seen[op] = not was_allowed
            _allow_hf32(op, not was_allowed)


def _allows_tf32(op: str) -> bool:
    if hasattr(torch._C, "_get_fp32_precision_getter"):  # the older getters raise beside it
        return torch._C._get_fp32_precision_getter("cuda", op) == "tf32"
    return torch._C._get_cublas_allow_tf32() if op == "matmul" else torch._C._get_cudnn_allow_tf32()


def _allow_hf32(op: str, allowed: bool) -> None:
    def choose() -> None:
        load(f"torch.npu:{op}").allow_hf32 = allowed

    if runtime.name() == "vendor":
        # Setting an option may start card 0, and scripts set these before they choose their card.
        load("torch.npu:_lazy_call")(choose)
    else:
        choose()
