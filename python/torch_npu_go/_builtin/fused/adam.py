"""One optimiser step, in place on a parameter and its two moments."""

import torch
from torch import Tensor

from .base import (
    Arguments,
    BadArgument,
    Operator,
    require,
    require_floating,
    require_shape,
    widen,
)

_ADAM = (
    "Scalar beta1_power, Scalar beta2_power, Scalar lr, Scalar beta1, Scalar beta2,"
    " Scalar epsilon, Tensor grad, bool? use_locking, bool? use_nesterov"
)
_ADAM_W = (
    "Scalar beta1_power, Scalar beta2_power, Scalar lr, Scalar weight_decay, Scalar beta1,"
    " Scalar beta2, Scalar epsilon, Tensor grad, Tensor? max_grad_norm, bool? amsgrad,"
    " bool? maximize"
)
_STATE = "*, Tensor[] out) -> (Tensor, Tensor, Tensor)"


class _Step(Operator):
    # The vendor's schema does not say that `out` changes, so tracing has to see inside.
    decomposes = True

    def check(self, a: Arguments) -> None:
        require(len(a.out) == 3, "out must be the three tensors (var, m, v)")
        var, m, v = a.out
        require_floating(var=var, m=m, v=v, grad=a.grad)
        for name, tensor in (("m", m), ("v", v), ("grad", a.grad)):
            require_shape(name, tensor, var.shape)

    def compute(self, a: Arguments) -> tuple[Tensor, ...]:
        with torch.no_grad():
            self.step(a)
        return tuple(a.out)

    def step(self, a: Arguments) -> None:
        raise NotImplementedError


class ApplyAdam(_Step):
    """TensorFlow's form of Adam: the powers are this step's, and epsilon is not corrected."""

    schema = f"npu_apply_adam.out({_ADAM}, {_STATE}"

    def check(self, a: Arguments) -> None:
        super().check(a)
        require(
            a.beta1_power < 1 and a.beta2_power < 1,
            "beta1_power and beta2_power must be below 1: pass beta ** step, counting from 1",
        )

    def step(self, a: Arguments) -> None:
        grad = widen(a.grad)
        m, v = _update_moments(a, grad)
        direction = torch.lerp(grad, m, a.beta1) if a.use_nesterov else m
        step_size = a.lr * (1 - a.beta2_power) ** 0.5 / (1 - a.beta1_power)
        a.out[0].addcdiv_(direction, v.sqrt().add_(a.epsilon), value=-step_size)


class ApplyAdamW(_Step):
    """The powers are the previous step's, and `max_grad_norm` is AMSGrad's running maximum."""

    schema = f"npu_apply_adam_w.out({_ADAM_W}, {_STATE}"

    def check(self, a: Arguments) -> None:
        super().check(a)
        require(
            a.beta1_power * a.beta1 < 1 and a.beta2_power * a.beta2 < 1,
            "each beta times its power must be below 1: pass beta ** (step - 1)",
        )
        if a.amsgrad:
            require(a.max_grad_norm is not None, "amsgrad needs max_grad_norm")
            require_shape("max_grad_norm", a.max_grad_norm, a.out[0].shape)

    def step(self, a: Arguments) -> None:
        m, v = _update_moments(a, -widen(a.grad) if a.maximize else widen(a.grad))
        if a.amsgrad:
            v = torch.maximum(v, a.max_grad_norm)
            a.max_grad_norm.copy_(v)
        root = (v / (1 - a.beta2_power * a.beta2)).sqrt_().add_(a.epsilon)
        var = widen(a.out[0]).mul_(1 - a.lr * a.weight_decay)
        a.out[0].copy_(var.addcdiv_(m, root, value=-a.lr / (1 - a.beta1_power * a.beta1)))


class _WithoutState(Operator):
    """The vendor defines these overloads too, and they raise there as well."""

    def check(self, a: Arguments) -> None:
        raise BadArgument("the tensors to update are missing: pass out=(var, m, v)")


class ApplyAdamWithoutState(_WithoutState):
    schema = f"npu_apply_adam({_ADAM}) -> (Tensor, Tensor, Tensor)"


class ApplyAdamWWithoutState(_WithoutState):
    schema = f"npu_apply_adam_w({_ADAM_W}) -> (Tensor, Tensor, Tensor)"


def _update_moments(a: Arguments, grad: Tensor) -> tuple[Tensor, Tensor]:
    m = widen(a.out[1]).lerp_(grad, 1 - a.beta1)
    v = widen(a.out[2]).mul_(a.beta2).addcmul_(grad, grad, value=1 - a.beta2)
    a.out[1].copy_(m)
    a.out[2].copy_(v)
    return m, v


OPERATORS = (ApplyAdamWithoutState(), ApplyAdam(), ApplyAdamWWithoutState(), ApplyAdamW())
