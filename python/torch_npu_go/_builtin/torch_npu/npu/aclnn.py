"""The operator library's switches, in the manner of `torch.backends.cudnn`."""

import contextlib
import sys
from collections.abc import Iterator
from types import ModuleType

from .npu_config import _allowHF32Conv

_conv = _allowHF32Conv()


def version() -> None:
    """None, as on a card."""


def set_flags(_allow_hf32: bool | None = None) -> tuple[bool]:
    """Set the flags that are not None, and return all as they were."""
    before = (_conv.allow_hf32,)
    if _allow_hf32 is not None:
        _conv.allow_hf32 = bool(_allow_hf32)
    return before


@contextlib.contextmanager
def flags(allow_hf32: bool = True) -> Iterator[None]:
    before = set_flags(allow_hf32)
    try:
        yield
    finally:
        set_flags(*before)


class _Module(ModuleType):
    allow_hf32 = vars(_allowHF32Conv)["allow_hf32"]


sys.modules[__name__].__class__ = _Module
