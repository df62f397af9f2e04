"""The sigmoid linear unit."""

from torch import Tensor
from torch.nn import functional

from ..base import Arguments
from ._activation import Activation


class Silu(Activation):
    """`x * sigmoid(x)`."""

    schema = "npu_silu(Tensor input) -> Tensor"

    def formula(self, x: Tensor, a: Arguments) -> Tensor:
        return functional.silu(x)
