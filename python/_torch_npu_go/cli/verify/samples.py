"""A small valid call of each aten op, as far as its schema does not suffice to guess one."""

from typing import Any

import torch


class Tensor:
    """Unless it has a dtype of its own, it takes the one on trial."""

    def __init__(
        self, *shape: int, dtype: torch.dtype | None = None, items: Any = None, grows: bool = True
    ) -> None:
        self.shape, self.dtype, self.items = shape, dtype, items
        self.grows = grows  # it gains leading dimensions when a rank is on trial


BY_NAME: dict[tuple[str, str], Any] = {}
SAMPLES: dict[str, dict[str, Any]] = {}
