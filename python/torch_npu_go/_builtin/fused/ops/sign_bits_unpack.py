"""From bits back to signs."""

from collections.abc import Iterator
from typing import Any

import torch

from ..base import Arguments, Operator, Random, Sample, require_one_of, require_rank, sample
from ._sign_bits import bit_values, require_rows


class SignBitsUnpack(Operator):
    """Unpacks signs, as 1 and -1."""

    schema = "npu_sign_bits_unpack(Tensor input, int size, ScalarType dtype) -> Tensor"

    def check(self, a: Arguments) -> None:
        require_one_of("the dtype of input", a.input.dtype, (torch.uint8,))
        require_one_of("dtype", a.dtype, (torch.float16, torch.float32))
        require_rank("input", a.input, 1)
        require_rows(a.input.numel() * 8, a.size)

    def fake(self, a: Arguments) -> Any:
        return a.input.new_empty((a.size, a.input.numel() * 8 // a.size), dtype=a.dtype)

    def compute(self, a: Arguments) -> Any:
        bits = (a.input[:, None] & bit_values(a.input)) != 0
        return bits.to(a.dtype).mul_(2).sub_(1).view(a.size, bits.numel() // a.size)

    def samples(self, rand: Random) -> Iterator[Sample]:
        yield sample(torch.tensor([7, 200], dtype=torch.uint8), 2, torch.float16)
