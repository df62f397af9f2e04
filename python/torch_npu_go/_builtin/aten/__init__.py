"""Kernels that PyTorch expects of every accelerator and has only for CUDA.

Each is composed of ordinary ops on the CPU. Their derivatives are already in PyTorch.
"""

from collections.abc import Callable
from typing import Any

import torch

from ..bridge.kernels import register as register_kernel
from . import batch_norm, matmul, recurrent

# A library's registrations last only as long as it does.
_library = torch.library.Library("aten", "IMPL")


def _with_out(kernel: Callable[..., Any]) -> Callable[..., torch.Tensor]:
    def write(*arguments: Any, out: torch.Tensor, **options: Any) -> torch.Tensor:
        result = kernel(*arguments, **options)
        if out.dtype != result.dtype:
            raise RuntimeError(
                f"Expected out tensor to have dtype {result.dtype}, but got {out.dtype}"
            )
        return out.resize_(result.shape).copy_(result)

    return write


def register() -> None:
    kernels = {**batch_norm.KERNELS, **matmul.KERNELS, **recurrent.KERNELS}
    # torch derives the out= forms of the others.
    kernels |= {f"{name}_out": _with_out(kernels[name]) for name in matmul.KERNELS}
    kernels["batch_norm_elemt.out"] = _with_out(kernels["batch_norm_elemt"])
    for name, kernel in kernels.items():
        op, _, overload = name.partition(".")
        if not overload or overload in getattr(torch.ops.aten, op).overloads():
            register_kernel(_library, name, kernel)
