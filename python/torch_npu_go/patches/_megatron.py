"""Megatron on NPUs: it does without the kernels that are written for NVIDIA's GPUs."""

import sys
import warnings
from collections.abc import Callable
from typing import Any

import torch

# All are on by default, and only tune: Megatron has a path of PyTorch ops for each.
_FUSIONS = (
    "apply_rope_fusion",
    "gradient_accumulation_fusion",
    "masked_softmax_fusion",
    "persist_layer_norm",
)


def load_no_kernels(load: Callable[[Any], None]) -> Callable[[Any], None]:
    return lambda args: None if _lacks_kernels() else load(args)


def turn_fusions_off(validate: Callable[[Any], None]) -> Callable[[Any], None]:
    def post_init(self: Any) -> None:
        fusions = [name for name in _FUSIONS if getattr(self, name, False)]
        if fusions and _lacks_kernels():
            vars(self).update(dict.fromkeys(fusions, False))
            warnings.warn(
                f"Megatron's {', '.join(fusions)} would need CUDA kernels, "
                "so PyTorch's ops do that work on the NPU.",
                stacklevel=1,
            )
        validate(self)

    return post_init


def _lacks_kernels() -> bool:
    """MindSpeed brings Ascend's kernels under the same switches."""
    return torch.device("cuda").type == "npu" and "mindspeed" not in sys.modules
