"""Matrix products with an `out_dtype`: 16-bit inputs, and a result that is not rounded to them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_HALVES = (torch.float16, torch.bfloat16)


def _with_out_dtype(product: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def kernel(*arguments: Any, **scalars: Any) -> Tensor:
        *operands, out_dtype = arguments
        left, right = operands[-2:]
        may_widen = left.dtype in _HALVES and out_dtype == torch.float32
        if left.dtype != right.dtype or not (out_dtype == left.dtype or may_widen):
            raise RuntimeError(
                "out_dtype must be the same as input dtype or fp32 for fp16/bf16 inputs, but got "
                f"{out_dtype} for {left.dtype} and {right.dtype}"
            )
        wide = torch.float32 if out_dtype in _HALVES else out_dtype
        return product(*(operand.to(wide) for operand in operands), **scalars).to(out_dtype)

    return kernel


KERNELS: dict[str, Callable[..., object]] = {
    f"{name}.dtype": _with_out_dtype(getattr(torch, name))
    for name in ("mm", "bmm", "addmm", "baddbmm")
}
