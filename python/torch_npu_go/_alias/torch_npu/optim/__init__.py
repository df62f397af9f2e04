"""The vendor's fused optimisers, with its signatures and refusals.

They apply the same updates as PyTorch's optimisers of the same names, which do the work here.
"""

from collections.abc import Iterable
from typing import Any, NoReturn

import torch

__all__ = [
    "NpuFusedAdadelta",
    "NpuFusedAdam",
    "NpuFusedAdamP",
    "NpuFusedAdamW",
    "NpuFusedBertAdam",
    "NpuFusedLamb",
    "NpuFusedOptimizerBase",
    "NpuFusedRMSprop",
    "NpuFusedRMSpropTF",
    "NpuFusedSGD",
]

_Parameters = Iterable[Any]


class NpuFusedOptimizerBase(torch.optim.Optimizer):
    """On a card these keep all gradients in one buffer, which limits what they accept."""

    is_fused_optimizer = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.register_step_pre_hook(_require_fusable_dtypes)

    def zero_grad(self, set_to_none: bool = False) -> None:
        if set_to_none:
            raise ValueError("set_to_none is not supported in fused optimizers")
        super().zero_grad(set_to_none=False)

    def clip_grad_norm_fused_(self, max_norm: float, norm_type: float = 2) -> torch.Tensor:
        return torch.nn.utils.clip_grad_norm_(_parameters(self), max_norm, norm_type)

    def get_combined_params(self) -> NoReturn:
        _refuse("get_combined_params", "read param_groups")

    def get_combined_grads(self) -> NoReturn:
        _refuse("get_combined_grads", "read param_groups")


class NpuFusedSGD(NpuFusedOptimizerBase, torch.optim.SGD):
    def __init__(
        self,
        params: _Parameters,
        lr: float,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        super().__init__(params, lr, momentum, dampening, weight_decay, nesterov)


class NpuFusedAdam(NpuFusedOptimizerBase, torch.optim.Adam):
    def __init__(
        self,
        params: _Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad)


class NpuFusedAdamW(NpuFusedOptimizerBase, torch.optim.AdamW):
    def __init__(
        self,
        params: _Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad)


class NpuFusedAdadelta(NpuFusedOptimizerBase, torch.optim.Adadelta):
    def __init__(
        self,
        params: _Parameters,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(params, lr, rho, eps, weight_decay)


class NpuFusedRMSprop(NpuFusedOptimizerBase, torch.optim.RMSprop):
    def __init__(
        self,
        params: _Parameters,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
    ) -> None:
        super().__init__(params, lr, alpha, eps, weight_decay, momentum, centered)


class _Missing(NpuFusedOptimizerBase):
    """Importable, so that a script which merely lists it still runs."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        _refuse(type(self).__name__, "choose another optimiser, such as NpuFusedAdamW")


class NpuFusedAdamP(_Missing):
    pass


class NpuFusedBertAdam(_Missing):
    pass


class NpuFusedLamb(_Missing):
    pass


class NpuFusedRMSpropTF(_Missing):
    pass


def _parameters(optimizer: torch.optim.Optimizer) -> list[torch.Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _require_fusable_dtypes(optimizer: torch.optim.Optimizer, *_step_arguments: Any) -> None:
    for parameter in _parameters(optimizer):
        if parameter.grad is not None and parameter.dtype not in (torch.float32, torch.float16):
            raise TypeError(
                "Fused optimizer's parameters must be either float32 or float16, "
                f"but received {parameter.dtype}"
            )


def _refuse(name: str, remedy: str) -> NoReturn:
    raise NotImplementedError(f"{name} is not supported by torch_npu_go's built-in NPU; {remedy}")
