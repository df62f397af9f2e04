"""The optimizers that PyTorch lacks. Settings and state have the vendor's names."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .npu_fused_optim_base import (
    FUSABLE_DTYPES,
    NpuFusedOptimizerBase,
    Parameters,
    clip,
    required,
    total_norm,
    trained,
)

_Table = dict[str, Any]

# LAMB counts a layer's weights as no larger than this.
_LARGEST_TRUSTED_NORM = 10

# BERT's factor on the learning rate once warm-up is over, by the share of training that is done.
_DECAYS: dict[str, Callable[[float, float], float]] = {
    "warmup_constant": lambda done, warmup: 1,
    "warmup_cosine": lambda done, warmup: (1 + math.cos(math.pi * done)) / 2,
    "warmup_linear": lambda done, warmup: max(0, 1 - done) / (1 - warmup),
    "warmup_poly": lambda done, warmup: math.sqrt(max(0, 1 - done)),
}


class _ParameterByParameter(NpuFusedOptimizerBase):
    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        scale = self._prepare_gradients()
        for group in self.param_groups:
            for parameter in trained(group):
                state = self.state[parameter]
                state["step"] = state.get("step", 0) + 1
                self._update(parameter, parameter.grad * scale, state, group)
        return loss

    def _prepare_gradients(self) -> float:
        """Return a factor for all the gradients of this step."""
        return 1

    def _update(self, weight: Tensor, grad: Tensor, state: _Table, group: _Table) -> None:
        """`grad` is a copy, and the state's step counts this one."""
        raise NotImplementedError


class NpuFusedLamb(_ParameterByParameter):
    """Adam with no bias correction, and each layer's step as long as `lr` times its weights."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-6,
        weight_decay: float = 0,
        adam: bool = False,
        use_global_grad_norm: bool = False,
    ) -> None:
        _require_not_negative({"learning rate": lr, "epsilon value": eps})
        _require_fractions({f"beta parameter at index {i}": beta for i, beta in enumerate(betas)})
        super().__init__(
            params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        )
        self.adam, self.use_global_grad_norm = adam, use_global_grad_norm

    def _prepare_gradients(self) -> float:
        if not self.use_global_grad_norm:
            return 1
        return 1 / max(1, total_norm([p.grad for p in trained(*self.param_groups)]).item())

    def _update(self, weight: Tensor, grad: Tensor, state: _Table, group: _Table) -> None:
        mean, mean_square = _moments(state, grad, *group["betas"])
        direction = mean / (mean_square.sqrt() + group["eps"]) + group["weight_decay"] * weight
        trust = 1.0
        if not self.adam:
            size, length = total_norm([weight]).item(), total_norm([direction]).item()
            if size and length:
                trust = min(size, _LARGEST_TRUSTED_NORM) / length
        weight.sub_(direction, alpha=group["lr"] * trust)


class NpuFusedAdamP(_ParameterByParameter):
    """AdamW that does not step along weights whose scale makes no difference to the loss."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        delta: float = 0.1,
        wd_ratio: float = 0.1,
        nesterov: bool = False,
    ) -> None:
        adam = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(
            params, adam | {"delta": delta, "wd_ratio": wd_ratio, "nesterov": nesterov}
        )

    def _update(self, weight: Tensor, grad: Tensor, state: _Table, group: _Table) -> None:
        (beta1, beta2), eps, step = group["betas"], group["eps"], state["step"]
        mean, mean_square = _moments(state, grad, beta1, beta2)
        direction = grad.lerp(mean, beta1) if group["nesterov"] else mean
        direction = direction / (mean_square.sqrt() / math.sqrt(1 - beta2**step) + eps)
        decay = max(0, group["weight_decay"])
        # Such weights are at right angles to their gradient: each channel, or else the whole.
        for rows in (len(weight), 1) if weight.dim() > 1 and weight.numel() else ():
            unit, unit_grad = (_unit_rows(tensor, rows, eps) for tensor in (weight, grad))
            if (unit * unit_grad).sum(1).abs().max() < group["delta"] / math.sqrt(unit.shape[1]):
                along = (unit * direction.reshape(rows, -1)).sum(1, keepdim=True)
                direction -= (along * unit).view(weight.shape)
                decay *= group["wd_ratio"]
                break
        weight.mul_(1 - group["lr"] * decay).sub_(direction, alpha=group["lr"] / (1 - beta1**step))


class NpuFusedBertAdam(_ParameterByParameter):
    """AdamW with no bias correction, and with its own clipping and schedule."""

    def __init__(
        self,
        params: Parameters,
        lr: Any = required,
        warmup: float = -1,
        t_total: int = -1,
        schedule: str = "warmup_linear",
        b1: float = 0.9,
        b2: float = 0.999,
        e: float = 1e-6,
        weight_decay: float = 0.01,
        max_grad_norm: float = 1.0,
    ) -> None:
        _require_not_negative({"learning rate": 0 if lr is required else lr, "epsilon value": e})
        _require_fractions({"warmup": 0 if warmup == -1 else warmup})
        _require_fractions({"b1 parameter": b1, "b2 parameter": b2})
        if schedule not in _DECAYS:
            raise ValueError(f"Invalid schedule parameter: {schedule}; use {' or '.join(_DECAYS)}")
        rate = {"lr": lr, "schedule": schedule, "warmup": warmup, "t_total": t_total}
        limits = {"weight_decay": weight_decay, "max_grad_norm": max_grad_norm}
        super().__init__(params, rate | {"b1": b1, "b2": b2, "e": e} | limits)
        self.max_grad_norm = max_grad_norm

    def _prepare_gradients(self) -> float:
        # A card clips each of its buffers, of which a group has one for each dtype.
        for group in self.param_groups if self.max_grad_norm > 0 else ():
            for dtype in FUSABLE_DTYPES:
                clip([p.grad for p in trained(group) if p.dtype == dtype], self.max_grad_norm)
        return 1

    def _update(self, weight: Tensor, grad: Tensor, state: _Table, group: _Table) -> None:
        mean, mean_square = _moments(state, grad, group["b1"], group["b2"])
        direction = mean / (mean_square.sqrt() + group["e"])
        rate = group["lr"]
        if group["t_total"] != -1:
            done, warmup = (state["step"] - 1) / group["t_total"], group["warmup"]
            rate *= done / warmup if done < warmup else _DECAYS[group["schedule"]](done, warmup)
        weight.sub_(direction.add_(weight, alpha=max(0, group["weight_decay"])), alpha=rate)


class NpuFusedRMSpropTF(_ParameterByParameter):
    """TensorFlow's RMSprop: the mean square starts at 1, and epsilon goes under the root."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        alpha: float = 0.9,
        eps: float = 1e-10,
        weight_decay: float = 0,
        momentum: float = 0.0,
        centered: bool = False,
        decoupled_decay: bool = False,
        lr_in_momentum: bool = True,
    ) -> None:
        rates = {"momentum": momentum, "weight_decay": weight_decay, "alpha": alpha}
        _require_not_negative({"learning rate": lr, "epsilon value": eps})
        _require_not_negative({f"{name} value": value for name, value in rates.items()})
        modes = {"decoupled_decay": decoupled_decay, "lr_in_momentum": lr_in_momentum}
        super().__init__(params, {"lr": lr, "eps": eps, "centered": centered} | rates | modes)

    def _update(self, weight: Tensor, grad: Tensor, state: _Table, group: _Table) -> None:
        if group["decoupled_decay"]:
            weight.mul_(1 - group["weight_decay"])
        else:
            grad.add_(weight, alpha=group["weight_decay"])
        spread = _average(state, "square_avg", grad * grad, group["alpha"], start=1)
        if group["centered"]:
            spread = spread - _average(state, "grad_avg", grad, group["alpha"]) ** 2
        direction, rate = grad / (spread + group["eps"]).sqrt(), group["lr"]
        if group["momentum"] > 0:
            if group["lr_in_momentum"]:
                direction, rate = direction * rate, 1
            direction = (
                _kept(state, "momentum_buffer", grad).mul_(group["momentum"]).add_(direction)
            )
        weight.sub_(direction, alpha=rate)


def _kept(state: _Table, name: str, like: Tensor, start: float = 0) -> Tensor:
    kept: Tensor = state[name] if name in state else torch.full_like(like, start)
    state[name] = kept
    return kept


def _average(state: _Table, name: str, sample: Tensor, memory: float, start: float = 0) -> Tensor:
    return _kept(state, name, sample, start).lerp_(sample, 1 - memory)


def _moments(state: _Table, grad: Tensor, beta1: float, beta2: float) -> tuple[Tensor, Tensor]:
    # The square alone could overflow float16.
    mean_square = _kept(state, "exp_avg_sq", grad).mul_(beta2).addcmul_(grad, grad, value=1 - beta2)
    return _average(state, "exp_avg", grad, beta1), mean_square


def _unit_rows(tensor: Tensor, rows: int, eps: float) -> Tensor:
    matrix = tensor.reshape(rows, -1)
    return matrix / (matrix.norm(dim=1, keepdim=True) + eps)  # type: ignore[no-any-return]


def _require_not_negative(settings: dict[str, float]) -> None:
    for name, value in settings.items():
        if value < 0:
            raise ValueError(f"Invalid {name}: {value}; it must not be negative")


def _require_fractions(settings: dict[str, float]) -> None:
    for name, value in settings.items():
        if not 0 <= value < 1:
            raise ValueError(f"Invalid {name}: {value}; it must be in [0, 1)")
