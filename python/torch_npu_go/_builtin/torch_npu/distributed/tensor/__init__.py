"""The vendor's lets DTensors through the fused operators. Here a patch to torch's does that."""

import torch.distributed.tensor  # noqa: F401

__all__: list[str] = []
