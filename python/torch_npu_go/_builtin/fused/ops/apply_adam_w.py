"""Adam with decoupled weight decay."""

from collections.abc import Iterator

import torch

from ..base import Arguments, Random, Sample, require, require_shape, sample, widen
from ._adam import STATE, Step, WithoutState, update_moments

_ADAM_W = (
    "Scalar beta1_power, Scalar beta2_power, Scalar lr, Scalar weight_decay, Scalar beta1,"
    " Scalar beta2, Scalar epsilon, Tensor grad, Tensor? max_grad_norm, bool? amsgrad,"
    " bool? maximize"
)


class ApplyAdamW(Step):
    """One step of AdamW, in place.

    The powers are the previous step's, and `max_grad_norm` is AMSGrad's running maximum.
    """

    schema = f"npu_apply_adam_w.out({_ADAM_W}, {STATE}"
    updates = ("out", "max_grad_norm")

    def check(self, a: Arguments) -> None:
        super().check(a)
        require(
            a.beta1_power * a.beta1 < 1 and a.beta2_power * a.beta2 < 1,
            "each beta times its power must be below 1: pass beta ** (step - 1)",
        )
        if a.amsgrad:
            require(a.max_grad_norm is not None, "amsgrad needs max_grad_norm")
            require_shape("max_grad_norm", a.max_grad_norm, a.out[0].shape)

    def compute(self, a: Arguments) -> None:
        m, v = update_moments(a, -widen(a.grad) if a.maximize else widen(a.grad))
        if a.amsgrad:
            v = torch.maximum(v, a.max_grad_norm)
            a.max_grad_norm.copy_(v)
        root = (v / (1 - a.beta2_power * a.beta2)).sqrt_().add_(a.epsilon)
        var = widen(a.out[0]).mul_(1 - a.lr * a.weight_decay)
        a.out[0].copy_(var.addcdiv_(m, root, value=-a.lr / (1 - a.beta1_power * a.beta1)))

    def samples(self, rand: Random) -> Iterator[Sample]:
        for largest in (None, rand(4).abs()):
            options = rand(4), largest, largest is not None, False
            state = [rand(4), rand(4), rand(4).abs()]
            yield sample(1, 1, 0.1, 0.1, 0.9, 0.9, 1e-3, *options, out=state)


class ApplyAdamWWithoutState(WithoutState):
    schema = f"npu_apply_adam_w({_ADAM_W}) -> (Tensor, Tensor, Tensor)"
