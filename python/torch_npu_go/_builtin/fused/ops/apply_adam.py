"""TensorFlow's form of Adam."""

from collections.abc import Iterator

import torch

from ..base import Arguments, Random, Sample, require, sample, widen
from ._adam import STATE, Step, WithoutState, update_moments

_ADAM = (
    "Scalar beta1_power, Scalar beta2_power, Scalar lr, Scalar beta1, Scalar beta2,"
    " Scalar epsilon, Tensor grad, bool? use_locking, bool? use_nesterov"
)


class ApplyAdam(Step):
    """One step of Adam, in place.

    The powers are this step's, and epsilon is not corrected.
    """

    schema = f"npu_apply_adam.out({_ADAM}, {STATE}"

    def check(self, a: Arguments) -> None:
        super().check(a)
        require(
            a.beta1_power < 1 and a.beta2_power < 1,
            "beta1_power and beta2_power must be below 1: pass beta ** step, counting from 1",
        )

    def compute(self, a: Arguments) -> None:
        grad = widen(a.grad)
        m, v = update_moments(a, grad)
        direction = torch.lerp(grad, m, a.beta1) if a.use_nesterov else m
        step_size = a.lr * (1 - a.beta2_power) ** 0.5 / (1 - a.beta1_power)
        a.out[0].addcdiv_(direction, v.sqrt().add_(a.epsilon), value=-step_size)

    def samples(self, rand: Random) -> Iterator[Sample]:
        state = [rand(4), rand(4), rand(4).abs()]
        yield sample(0.9, 0.9, 0.1, 0.9, 0.9, 1e-3, rand(4), False, False, out=state)


class ApplyAdamWithoutState(WithoutState):
    schema = f"npu_apply_adam({_ADAM}) -> (Tensor, Tensor, Tensor)"
