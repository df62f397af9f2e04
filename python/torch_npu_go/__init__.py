"""Run PyTorch code on Ascend's `npu` device and `hccl` backend, with or without a card.

Importing this package activates it.
"""

from . import _activate
from ._warning import AscendWarning

__all__ = ["AscendWarning", "patches"]

_activate.activate()

from . import patches  # noqa: E402 - it imports torch, and activation must be first to do so
