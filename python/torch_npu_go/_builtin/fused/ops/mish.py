"""The Mish activation."""

from torch import Tensor
from torch.nn import functional

from ..base import Arguments
from ._activation import Activation


class Mish(Activation):
    """`x * tanh(softplus(x))`."""

    schema = "npu_mish(Tensor input) -> Tensor"

    def formula(self, x: Tensor, a: Arguments) -> Tensor:
        return functional.mish(x)
