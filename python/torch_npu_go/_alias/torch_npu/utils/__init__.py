"""Helpers that the vendor's package keeps under `torch_npu.utils`."""

from typing import Any

from .._lazy import submodule
from .combine_tensors import get_part_combined_tensor, is_combined_tensor_valid, npu_combine_tensors
from .serialization import save_async

__all__ = [
    "get_part_combined_tensor",
    "is_combined_tensor_valid",
    "npu_combine_tensors",
    "save_async",
]


def __getattr__(name: str) -> Any:
    if name == "get_cann_version":
        # Not at the top, because torch_npu.npu imports this package.
        from ..npu.utils import get_cann_version

        return get_cann_version
    return submodule(__name__, name)
