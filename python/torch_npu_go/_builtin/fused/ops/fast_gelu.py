"""GELU's approximation by a sigmoid."""

from torch import Tensor

from ..base import Arguments
from ._activation import Activation, fast_gelu


class FastGelu(Activation):
    """`x * sigmoid(1.702 * x)`."""

    schema = "npu_fast_gelu(Tensor input) -> Tensor"

    def formula(self, x: Tensor, a: Arguments) -> Tensor:
        return fast_gelu(x)


class UnprefixedFastGelu(FastGelu):
    """Another name for `npu_fast_gelu`."""

    schema = "fast_gelu(Tensor input) -> Tensor"
