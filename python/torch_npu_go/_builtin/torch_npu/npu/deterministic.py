"""Deterministic algorithms, for a process or for one stretch of a model."""

import warnings
from typing import Any

import torch

from .._error_code import ErrCode, pta_error
from . import _options

__all__ = ["disable_deterministic_with_backward", "enable_deterministic_with_backward"]


class _Boundary(torch.autograd.Function):
    """An edge of a deterministic stretch, which the backward pass crosses the other way."""

    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor, entering: bool) -> torch.Tensor:
        ctx.entering = entering
        torch.use_deterministic_algorithms(entering)
        return tensor

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None]:
        torch.use_deterministic_algorithms(not ctx.entering)
        return gradients[0], None


def enable_deterministic_with_backward(tensor: torch.Tensor) -> Any:
    """Be deterministic from here on, and in the backward pass up to here."""
    return _Boundary.apply(tensor, True)


def disable_deterministic_with_backward(tensor: torch.Tensor) -> Any:
    """End the stretch that `enable_deterministic_with_backward` began."""
    return _Boundary.apply(tensor, False)


def set_deterministic_level(level: int) -> None:
    """Remember the level, and turn torch's deterministic algorithms on for any above 0."""
    if level not in range(4):
        raise RuntimeError(
            f"'torch_npu.npu.set_deterministic_level' supports configuring 0/1/2/3, not {level!r}."
            + pta_error(ErrCode.VALUE)
        )
    _options.store({"deterministic_level": int(level)})
    wanted = level > 0
    if wanted != torch.are_deterministic_algorithms_enabled():
        warnings.warn(
            f"Following the level, 'torch.use_deterministic_algorithms' has been configured to "
            f"'{wanted}'.",
            stacklevel=2,
        )
        torch.use_deterministic_algorithms(wanted)


def _get_deterministic_level() -> int:
    if not torch.are_deterministic_algorithms_enabled():
        return 0
    return max(1, int(_options.lookup("deterministic_level") or 0))
