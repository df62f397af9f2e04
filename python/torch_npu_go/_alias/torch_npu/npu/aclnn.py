"""The operator library's switches, in the manner of `torch.backends.cudnn`."""

import contextlib
import sys
from collections.abc import Iterator
from types import ModuleType

from .npu_config import _allowHF32Conv

_conv = _allowHF32Conv()


def version() -> None:
    """None, as on a card."""


@contextlib.contextmanager
def flags(allow_hf32: bool = True) -> Iterator[None]:
    before, _conv.allow_hf32 = _conv.allow_hf32, allow_hf32
    try:
        yield
    finally:
        _conv.allow_hf32 = before


class _Module(ModuleType):
    allow_hf32 = vars(_allowHF32Conv)["allow_hf32"]


sys.modules[__name__].__class__ = _Module
