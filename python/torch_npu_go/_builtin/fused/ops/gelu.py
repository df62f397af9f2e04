"""The Gaussian error linear unit."""

from collections.abc import Iterator

from torch import Tensor
from torch.nn import functional

from ..base import Arguments, Random, Sample, require_one_of, sample
from ._activation import Activation


class Gelu(Activation):
    """GELU, exact or by `tanh`."""

    schema = "npu_gelu(Tensor input, *, str approximate='none') -> Tensor"

    def formula(self, x: Tensor, a: Arguments) -> Tensor:
        return functional.gelu(x, approximate=a.approximate)

    def check(self, a: Arguments) -> None:
        super().check(a)
        require_one_of("approximate", a.approximate, ("none", "tanh"))

    def samples(self, rand: Random) -> Iterator[Sample]:
        yield from super().samples(rand)
        yield sample(rand(3), approximate="tanh")
