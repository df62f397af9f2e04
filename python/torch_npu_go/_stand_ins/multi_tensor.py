"""apex's `multi_tensor_applier`, and the functions of `amp_C` that it is given.

Each takes lists of tensors, and a flag that it sets on seeing an infinity or a NaN. None makes the
host wait. The chunk size divides the work among a GPU's threads, and means nothing here.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

import torch_npu

from .arguments import require
from .cards import is_on_npu

Lists = Sequence[Sequence[Tensor]]


class MultiTensorApply:
    available = True

    def __init__(self, chunk_size: int) -> None:
        self.chunk_size = chunk_size

    def __call__(
        self,
        op: Callable[..., Any],
        noop_flag_buffer: Tensor | None,
        tensor_lists: Lists,
        *args: Any,
    ) -> Any:
        return op(self.chunk_size, noop_flag_buffer, tensor_lists, *args)


multi_tensor_applier = MultiTensorApply(65536)


@torch.no_grad()
def multi_tensor_l2norm(
    chunk_size: int, noop_flag: Tensor, tensor_lists: Lists, per_tensor: bool | None = False
) -> tuple[Tensor, Tensor]:
    """The norm of all the tensors together, and that of each if it is asked for."""
    tensors = [tensor for (tensor,) in _rows("multi_tensor_l2norm", tensor_lists, 1)]
    each = torch.stack([torch.linalg.vector_norm(tensor.float()) for tensor in tensors])
    total = torch.linalg.vector_norm(each).reshape(1)
    noop_flag.masked_fill_(~total.isfinite().all(), 1)
    return total, each if per_tensor else each.new_empty(0)


@torch.no_grad()
def multi_tensor_scale(
    chunk_size: int, noop_flag: Tensor, tensor_lists: Lists, scale: float | Tensor
) -> None:
    """Write each tensor of the first list, times `scale`, to its fellow in the second."""
    are_finite = []
    for source, target in _rows("multi_tensor_scale", tensor_lists, 2):
        are_finite.append(source.isfinite().all())
        target.copy_((source.float() * scale).reshape(target.shape))
    noop_flag.masked_fill_(~torch.stack(are_finite).all(), 1)


@torch.no_grad()
def multi_tensor_adam(
    chunk_size: int,
    noop_flag: Tensor | None,
    tensor_lists: Lists,
    lr: float,
    beta1: float,
    beta2: float,
    epsilon: float,
    step: int,
    mode: int,
    bias_correction: int,
    weight_decay: float,
) -> None:
    """One step on (gradients, parameters, means, squares). Mode 1 decouples the decay."""
    # The vendor's op takes the powers of the step before.
    powers = [beta ** (int(step) - 1) if bias_correction else 0.0 for beta in (beta1, beta2)]
    numbers = *powers, float(lr), weight_decay if mode else 0.0, beta1, beta2, epsilon
    for grad, *state in _rows("multi_tensor_adam", tensor_lists, 4):
        require(
            is_on_npu(state[0]), "FusedAdam", f"a parameter is on {state[0].device}, not a card"
        )
        if not grad.numel():
            continue
        wide = [tensor.float().contiguous() for tensor in state]
        grad = grad.float().reshape(wide[0].shape)
        if weight_decay and not mode:
            grad = grad.add(wide[0], alpha=weight_decay)
        torch_npu.npu_apply_adam_w(*numbers, grad, None, False, False, out=tuple(wide))
        for tensor, updated in zip(state, wide, strict=True):
            if updated is not tensor:
                tensor.copy_(updated)


def _rows(function: str, lists: Lists, count: int) -> Iterator[tuple[Tensor, ...]]:
    lengths = [len(tensors) for tensors in lists]
    require(
        len(lists) == count and len(set(lengths)) == 1 and lengths[0],
        function,
        f"it takes {count} lists of one length, above 0, but their lengths are {lengths}",
    )
    for row in zip(*lists, strict=True):
        sizes = [tensor.numel() for tensor in row]
        require(len(set(sizes)) == 1, function, f"tensors that go together have sizes {sizes}")
        yield row
