"""Gives torch 2.0 the hooks for an outside device that later releases have.

It goes as far as training with FSDP needs. Whatever would otherwise be skipped in silence is
made to raise. patches/table_torch20.go says what goes where. Nothing here is imported on another
torch.
"""

import torch

import torch_npu

from . import tensors

# After those of torch's own devices. The registry cannot sort two of the same priority.
_CHECKPOINT_PRIORITY = 29

_kernels = torch.library.Library("_torch_npu_go", "IMPL")


def register() -> None:
    """The part for which torch 2.0 has hooks."""
    # Seeds wait for start-up, which shim/runtime/torch20.cpp asks for through this op.
    _kernels.impl("lazy_init", torch_npu.npu.init, "CPU")
    torch.serialization.register_package(_CHECKPOINT_PRIORITY, tensors.tag, tensors.restore)
