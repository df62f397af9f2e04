"""Gives torch 2.0 the hooks for an outside device that later releases have.

It goes as far as training with FSDP needs. Whatever would otherwise be skipped in silence is
made to raise. Nothing here is imported on another torch.
"""

import torch

from _torch_npu_go.import_hooks import when_imported

from . import dispatcher, recomputation, refusals, seeds, tensors


def backport() -> None:
    """Call it before the device is registered."""
    dispatcher.backport()
    tensors.backport()
    seeds.reach_the_npu()
    refusals.install()
    when_imported("torch.utils.checkpoint", recomputation.rewind_the_npu)
    if torch.distributed.is_available():
        from . import c10d

        c10d.backport()
