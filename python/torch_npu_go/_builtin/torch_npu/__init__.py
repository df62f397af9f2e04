"""The built-in `torch_npu`: the vendor's Python interface, over the Go core.

It is imported only under the name `torch_npu`, so imports within it are relative. Importing it
stays cheap: what needs dynamo, FSDP or torch's test tools loads on first use.
"""

from typing import Any

from torch_npu_go._builtin import fused

from . import _C, npu, utils
from ._lazy import submodule
from .npu._format import (
    Format,
    empty_with_format,
    get_npu_format,
    get_storage_size,
    npu_format_cast,
    npu_format_cast_,
)
from .npu.streams import _erase_stream as erase_stream
from .version import __version__

__all__ = [
    "_C",
    "Format",
    "__version__",
    "empty_with_format",
    "erase_stream",
    "get_npu_format",
    "get_storage_size",
    "npu",
    "npu_format_cast",
    "npu_format_cast_",
    "utils",
]

_fused_operators = fused.register()
globals().update(_fused_operators)
__all__ += _fused_operators


def __getattr__(name: str) -> Any:
    if name.startswith("npu_") and not _fused_operators:
        raise AttributeError(
            f"torch_npu has no {name}: the fused operators need torch 2.7 or later"
        )
    if name.startswith("npu_"):
        raise AttributeError(
            f"torch_npu has no {name}: torch_npu_go's built-in NPU supplies only the operators in "
            "docs/fused-ops.md. Use plain PyTorch operations in its place."
        )
    return submodule(__name__, name)
