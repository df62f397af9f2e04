"""apex's optimizers. Their state has apex's layout, so checkpoints move both ways."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .arguments import refuse, require
from .multi_tensor import multi_tensor_adam, multi_tensor_applier


class _Optimizer(torch.optim.Optimizer):
    set_grad_none = True

    def zero_grad(self, set_to_none: bool = True) -> None:
        super().zero_grad(set_to_none or self.set_grad_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None if closure is None else closure()
        with torch.no_grad():
            for group in self.param_groups:
                self._step(group)
        return loss

    def _step(self, group: dict[str, Any]) -> None:
        raise NotImplementedError

    def _with_gradients(self, group: dict[str, Any]) -> list[tuple[Tensor, Tensor]]:
        pairs = [(p, p.grad) for p in group["params"] if p.grad is not None]
        is_dense = not any(grad.is_sparse for _, grad in pairs)
        require(is_dense, type(self).__name__, "a gradient is sparse; use torch.optim.SparseAdam")
        return pairs


class FusedAdam(_Optimizer):
    """Its moments are in float32, and each group counts its steps."""

    _MOMENTS = "exp_avg", "exp_avg_sq"
    # Subclasses that write their own step use these two.
    multi_tensor_adam = staticmethod(multi_tensor_adam)
    _dummy_overflow_buf = None

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        bias_correction: bool = True,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        adam_w_mode: bool = True,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        set_grad_none: bool = True,
        capturable: bool = False,
        master_weights: bool = False,
    ) -> None:
        refuse(
            "apex's FusedAdam",
            "Use torch.optim.AdamW.",
            amsgrad=amsgrad,
            master_weights=master_weights,
            capturable=capturable,
        )
        defaults = {"lr": lr, "bias_correction": bias_correction, "betas": betas, "eps": eps}
        super().__init__(params, {**defaults, "weight_decay": weight_decay})
        self.adam_w_mode, self.set_grad_none = int(adam_w_mode), set_grad_none

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "adam_w_mode": self.adam_w_mode}

    def _step(self, group: dict[str, Any]) -> None:
        if not group["params"]:
            return
        if "step" not in group:
            # A checkpoint of torch.optim.AdamW counts for each parameter.
            counts = (self.state[p].get("step", 0) for p in group["params"] if p in self.state)
            group["step"] = int(max(counts, default=0))
        group["step"] += 1
        rows = []
        for parameter, grad in self._with_gradients(group):
            state = self.state[parameter]
            for name in self._MOMENTS:
                if name not in state:
                    state[name] = torch.zeros_like(parameter, dtype=torch.float32)
            rows.append((grad, parameter, *(state[name] for name in self._MOMENTS)))
        if rows:
            multi_tensor_applier(
                multi_tensor_adam,
                self._dummy_overflow_buf,
                list(zip(*rows, strict=True)),
                group["lr"],
                *group["betas"],
                group["eps"],
                group["step"],
                self.adam_w_mode,
                group.get("bias_correction", True),
                group["weight_decay"],
            )

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """PyTorch would round the moments to each parameter's dtype."""
        super().load_state_dict(state_dict)
        for saved, group in zip(state_dict["param_groups"], self.param_groups, strict=True):
            for key, parameter in zip(saved["params"], group["params"], strict=True):
                for name, moment in state_dict["state"].get(key, {}).items():
                    if name in self._MOMENTS and parameter.dtype != torch.float32:
                        self.state[parameter][name] = moment.to(parameter.device, torch.float32)


class FusedSGD(_Optimizer):
    """`materialize_master_grads` concerns only `apex.amp`, which has no stand-in."""

    def __init__(
        self,
        params: Any,
        lr: float,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        wd_after_momentum: bool = False,
        materialize_master_grads: bool = True,
        set_grad_none: bool = False,
    ) -> None:
        defaults = {"lr": lr, "momentum": momentum, "weight_decay": weight_decay}
        for name, value in defaults.items():
            if value < 0:
                raise ValueError(f"FusedSGD: {name} is {value}, and must not be negative")
        if nesterov and (not momentum or dampening):
            raise ValueError("FusedSGD: nesterov needs a momentum, and no dampening")
        super().__init__(params, {**defaults, "dampening": dampening, "nesterov": nesterov})
        self.wd_after_momentum, self.set_grad_none = wd_after_momentum, set_grad_none

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "wd_after_momentum": self.wd_after_momentum}

    def _step(self, group: dict[str, Any]) -> None:
        decay, momentum = group["weight_decay"], group["momentum"]
        for parameter, grad in self._with_gradients(group):
            update, state = grad.float(), self.state[parameter]
            if decay and not self.wd_after_momentum:
                update = update.add(parameter, alpha=decay)
            if momentum:
                velocity = update
                if state.get("momentum_buffer") is None:
                    state["momentum_buffer"] = torch.empty_like(parameter)
                else:
                    earlier = state["momentum_buffer"].float() * momentum
                    velocity = earlier.add_(update, alpha=1 - group["dampening"])
                state["momentum_buffer"].copy_(velocity)
                update = update.add(velocity, alpha=momentum) if group["nesterov"] else velocity
            if decay and self.wd_after_momentum:
                update = update.add(parameter, alpha=decay)
            parameter.sub_(update, alpha=group["lr"])
