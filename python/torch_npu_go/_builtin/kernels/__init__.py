"""Kernels that PyTorch expects of every accelerator and has only for CUDA.

Each is composed of ordinary ops. Their derivatives are already in PyTorch.
"""

import torch

from . import batch_norm, matmul, recurrent

# A library's registrations last only as long as it does.
_library = torch.library.Library("aten", "IMPL")


def register() -> None:
    for name, kernel in {**batch_norm.KERNELS, **matmul.KERNELS, **recurrent.KERNELS}.items():
        op, _, overload = name.partition(".")
        if not overload or overload in getattr(torch.ops.aten, op).overloads():
            _library.impl(name, kernel, "PrivateUse1")
