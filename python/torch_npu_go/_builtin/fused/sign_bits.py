"""Signs packed eight to a byte, lowest bit first, for one-bit optimisers."""

from typing import Any

import torch
from torch import Tensor

from .base import Arguments, Operator, require, require_floating, require_one_of, require_rank


class SignBitsPack(Operator):
    schema = "npu_sign_bits_pack(Tensor input, int size) -> Tensor"

    def check(self, a: Arguments) -> None:
        require_floating(input=a.input)
        require_rank("input", a.input, 1)
        _require_rows(_byte_count(a.input), a.size)

    def fake(self, a: Arguments) -> Any:
        return a.input.new_empty((a.size, _byte_count(a.input) // a.size), dtype=torch.uint8)

    def compute(self, a: Arguments) -> Tensor:
        bits = torch.nn.functional.pad(a.input >= 0, (0, -a.input.numel() % 8)).view(-1, 8)
        packed = (bits * _bit_values(a.input)).sum(-1, dtype=torch.uint8)
        return packed.view(a.size, len(packed) // a.size)


class SignBitsUnpack(Operator):
    schema = "npu_sign_bits_unpack(Tensor input, int size, ScalarType dtype) -> Tensor"

    def check(self, a: Arguments) -> None:
        require_one_of("the dtype of input", a.input.dtype, (torch.uint8,))
        require_one_of("dtype", a.dtype, (torch.float16, torch.float32))
        require_rank("input", a.input, 1)
        _require_rows(a.input.numel() * 8, a.size)

    def fake(self, a: Arguments) -> Any:
        return a.input.new_empty((a.size, a.input.numel() * 8 // a.size), dtype=a.dtype)

    def compute(self, a: Arguments) -> Any:
        bits = (a.input[:, None] & _bit_values(a.input)) != 0
        return bits.to(a.dtype).mul_(2).sub_(1).view(a.size, bits.numel() // a.size)


def _byte_count(signs: Tensor) -> int:
    return (signs.numel() + 7) // 8


def _bit_values(like: Tensor) -> Tensor:
    return like.new_tensor([1 << bit for bit in range(8)], dtype=torch.uint8)


def _require_rows(count: int, rows: int) -> None:
    require(rows > 0 and count % rows == 0, f"size {rows} must divide the {count} outputs")


OPERATORS = (SignBitsPack(), SignBitsUnpack())
