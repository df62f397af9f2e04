"""What Python must know of shim's fused `scaled_dot_product_attention`, which is two ops."""

from .base import HIDDEN, Arguments, Split
from .splits import at, unless_shared

FORWARD = HIDDEN.scaled_dot_product_attention.default
BACKWARD = HIDDEN.scaled_dot_product_attention_backward.default


def splits(a: Arguments) -> list[Split]:
    """The batch and the heads. They suit PyTorch's flash kernel for the CPU too."""
    tensors = ("query", "key", "value", "grad_out", "out", "logsumexp", "row_max", "row_sum")
    return [
        Split(at(a, dim, *tensors) | unless_shared(a, dim - 4, "attn_mask"), (dim, dim, dim))
        for dim in (0, 1)
    ]
