"""scaled_dot_product_attention with a float32 mask and a 16-bit query."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from _torch_npu_go import _native

from .._engine.slots import Slot, load
from . import plans

_NAMES = "query", "key", "value", "attn_mask"


@contextlib.contextmanager
def cast_masks(slot: Slot) -> Iterator[None]:
    target = slot.get()

    def attend(_: object, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> Any:
        values = dict(zip(_NAMES, args, strict=False), **kwargs or {})
        query, mask = values.get("query"), values.get("attn_mask")
        is_suspect = plans.is_npu(mask) and plans.is_npu(query)
        if not is_suspect or mask.dtype in (torch.bool, query.dtype):
            return NotImplemented
        if load("torch.npu:is_autocast_enabled")():  # which casts them all
            return NotImplemented
        for plan in plans.choose("aten::scaled_dot_product_attention", values):
            cast = _cast(mask, query.dtype)
            if len(args) >= len(_NAMES):
                result = target(*args[:3], cast, *args[4:], **kwargs or {})
            else:
                result = target(*args, **(kwargs or {}) | {"attn_mask": cast})
            plans.note(plan)
            return result
        return NotImplemented

    _native.intercept(target, attend, None, ())
    try:
        yield
    finally:
        _native.intercept(target, None, None, ())


def _cast(mask: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """What was finite stays so: a row that is all -1e9 attends evenly, and one of -inf does not."""
    limits = torch.finfo(dtype)
    return torch.where(mask == float("-inf"), mask, mask.clamp(limits.min, limits.max)).to(dtype)
