"""The built-in `torch_npu`: the vendor's Python interface, over the Go core.

It is imported only under the name `torch_npu`, so imports within it are relative. Importing it
stays cheap: what needs dynamo, FSDP or torch's test tools loads on first use.
"""

from typing import Any

from . import _C, _ops, npu, utils
from ._lazy import submodule

__all__ = ["_C", "npu", "utils"]

_fused_operators = _ops.register()
globals().update(_fused_operators)
__all__ += _fused_operators


def __getattr__(name: str) -> Any:
    return submodule(__name__, name)
