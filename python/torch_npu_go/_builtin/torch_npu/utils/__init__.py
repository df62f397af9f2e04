"""Helpers that the vendor's package keeps under `torch_npu.utils`."""

import importlib
from typing import Any

from .._lazy import submodule
from .affinity import _reset_thread_affinity as reset_thread_affinity
from .affinity import _set_thread_affinity as set_thread_affinity
from .combine_tensors import get_part_combined_tensor, is_combined_tensor_valid, npu_combine_tensors
from .serialization import save_async

__all__ = [
    "get_part_combined_tensor",
    "is_combined_tensor_valid",
    "npu_combine_tensors",
    "reset_thread_affinity",
    "save_async",
    "set_thread_affinity",
]


# Loaded on first use: one imports this package, and the other is slow to import.
_LATE = {"get_cann_version": "..npu.utils", "FlopsCounter": ".flops_count"}


def __getattr__(name: str) -> Any:
    if name in _LATE:
        return getattr(importlib.import_module(_LATE[name], __name__), name)
    return submodule(__name__, name)
