"""Signs packed eight to a byte, lowest bit first, for one-bit optimizers."""

import torch
from torch import Tensor

from ..base import require


def bit_values(like: Tensor) -> Tensor:
    return like.new_tensor([1 << bit for bit in range(8)], dtype=torch.uint8)


def require_rows(count: int, rows: int) -> None:
    require(rows > 0 and count % rows == 0, f"size {rows} must divide the {count} outputs")
