"""What the fused optimizers share."""

import importlib
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from ..utils.combine_tensors import is_combined_tensor_valid, npu_combine_tensors

__all__ = ["NpuFusedOptimizerBase"]

Parameters = Iterable[Any]
required: Any = importlib.import_module("torch.optim.optimizer").required  # torch.optim hides it

FUSABLE_DTYPES = (torch.float32, torch.float16)


class NpuFusedOptimizerBase(torch.optim.Optimizer):
    """On a card these keep all gradients in one buffer, which limits what they accept."""

    is_fused_optimizer = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.register_step_pre_hook(_require_fusable)

    def zero_grad(self, set_to_none: bool = False) -> None:
        if set_to_none:
            raise ValueError("set_to_none is not supported in fused optimizers")
        super().zero_grad(set_to_none=False)

    def clip_grad_norm_fused_(self, max_norm: float, norm_type: float = 2) -> Tensor:
        grads = [parameter.grad for parameter in trained(*self.param_groups)]
        return clip(grads, max_norm, norm_type)

    def get_combined_params(self) -> list[Tensor | None]:
        """A float32 and a float16 buffer, of which the parameters with gradients become views."""
        return self._combined("params", trained(*self.param_groups))

    def get_combined_grads(self) -> list[Tensor | None]:
        """The same for their gradients."""
        return self._combined("grads", [p.grad for p in trained(*self.param_groups)])

    def _combined(self, role: str, tensors: list[Tensor]) -> list[Tensor | None]:
        _require_fusable(self)
        buffers = vars(self).setdefault("_buffers", {})
        for dtype in FUSABLE_DTYPES:
            parts = [tensor for tensor in tensors if tensor.dtype == dtype]
            if not is_combined_tensor_valid(buffers.setdefault((role, dtype)), parts):
                buffers[role, dtype] = npu_combine_tensors(parts)
        return [buffers[role, dtype] for dtype in FUSABLE_DTYPES]


def trained(*groups: dict[str, Any]) -> list[Any]:
    return [p for group in groups for p in group["params"] if p.grad is not None]


def total_norm(tensors: list[Tensor], order: float = 2) -> Tensor:
    """In float32, since float16 gradients that are scaled up would overflow their own type."""
    norms = [torch.linalg.vector_norm(t, order, dtype=torch.float32) for t in tensors]
    return torch.linalg.vector_norm(torch.stack(norms), order) if norms else torch.tensor(0.0)


@torch.no_grad()
def clip(grads: list[Tensor], limit: float, order: float = 2) -> Tensor:
    norm = total_norm(grads, float(order))
    if (factor := limit / (norm + 1e-6)) < 1:
        for grad in grads:
            grad.mul_(factor)
    return norm


def _require_fusable(optimizer: torch.optim.Optimizer, *_step_arguments: Any) -> None:
    for parameter in trained(*optimizer.param_groups):
        if parameter.dtype not in FUSABLE_DTYPES:
            raise TypeError(
                "Fused optimizer's parameters must be either float32 or float16, "
                f"but received {parameter.dtype}"
            )
        if parameter.grad.is_sparse:
            raise RuntimeError(f"{type(optimizer).__name__} does not support sparse gradients")
