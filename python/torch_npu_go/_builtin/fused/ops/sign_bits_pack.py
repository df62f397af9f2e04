"""From numbers to the bits of their signs."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ..base import Arguments, Operator, Random, Sample, require_floating, require_rank, sample
from ._sign_bits import bit_values, require_rows


class SignBitsPack(Operator):
    """Packs signs, eight to a byte."""

    schema = "npu_sign_bits_pack(Tensor input, int size) -> Tensor"

    def check(self, a: Arguments) -> None:
        require_floating(input=a.input)
        require_rank("input", a.input, 1)
        require_rows(_byte_count(a.input), a.size)

    def fake(self, a: Arguments) -> Any:
        return a.input.new_empty((a.size, _byte_count(a.input) // a.size), dtype=torch.uint8)

    def compute(self, a: Arguments) -> Tensor:
        bits = torch.nn.functional.pad(a.input >= 0, (0, -a.input.numel() % 8)).view(-1, 8)
        packed = (bits * bit_values(a.input)).sum(-1, dtype=torch.uint8)
        return packed.view(a.size, len(packed) // a.size)

    def samples(self, rand: Random) -> Iterator[Sample]:
        yield sample(rand(30), 2)


def _byte_count(signs: Tensor) -> int:
    return (signs.numel() + 7) // 8
