"""One optimizer step, in place on a parameter and its two moments."""

from torch import Tensor

from ..base import (
    Arguments,
    BadArgument,
    Operator,
    Split,
    require,
    require_floating,
    require_shape,
    widen,
)
from ..splits import elementwise

STATE = "*, Tensor[] out) -> (Tensor, Tensor, Tensor)"


class Step(Operator):
    updates: tuple[str, ...] = ("out",)

    def check(self, a: Arguments) -> None:
        require(len(a.out) == 3, "out must be the three tensors (var, m, v)")
        var, m, v = a.out
        require_floating(var=var, m=m, v=v, grad=a.grad)
        for name, tensor in (("m", m), ("v", v), ("grad", a.grad)):
            require_shape(name, tensor, var.shape)

    def fake(self, a: Arguments) -> None:
        pass

    def splits(self, a: Arguments) -> list[Split]:
        """Any dimension."""
        names = ("out", "grad", "max_grad_norm")
        return elementwise(a, a.out[0].dim(), *names) if a.out else []


class WithoutState(Operator):
    """The vendor defines these overloads too, and they raise there as well."""

    def check(self, a: Arguments) -> None:
        raise BadArgument("the tensors to update are missing: pass out=(var, m, v)")


def update_moments(a: Arguments, grad: Tensor) -> tuple[Tensor, Tensor]:
    m = widen(a.out[1]).lerp_(grad, 1 - a.beta1)
    v = widen(a.out[2]).mul_(a.beta2).addcmul_(grad, grad, value=1 - a.beta2)
    a.out[1].copy_(m)
    a.out[2].copy_(v)
    return m, v
