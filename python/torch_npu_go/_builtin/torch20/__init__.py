"""Gives torch 2.0 the hooks for an outside device that later releases have.

It goes as far as training with FSDP needs. Whatever would otherwise be skipped in silence is
made to raise. Nothing here is imported on another torch.
"""

import torch

from . import dispatcher, refusals, seeds, tensors


def backport() -> None:
    """Call it before the device is registered."""
    dispatcher.backport()
    tensors.backport()
    seeds.reach_the_npu()
    refusals.install()
    if torch.distributed.is_available():
        from . import c10d

        c10d.backport()
