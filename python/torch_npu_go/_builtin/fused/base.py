"""What a fused operator is made of, and the checks that the families share."""

from types import SimpleNamespace
from typing import Any, ClassVar

import torch
from torch import Tensor

Arguments = SimpleNamespace
"""Every argument of one call under its name in the schema, with the defaults filled in."""


class Operator:
    """One overload of `torch.ops.npu`. An instance holds no state."""

    schema: str
    """The vendor's, to the letter."""

    unsupported: ClassVar[tuple[str, ...]] = ()
    """Arguments that are refused, by name, unless they have their default value."""

    differentiable: ClassVar[tuple[str, ...]] = ()
    """Arguments that `backward` gives gradients for. With none, a backward pass raises."""

    on_any_device: ClassVar[tuple[str, ...]] = ()
    """Tensor arguments that need not be on the others' device."""

    decomposes: ClassVar[bool] = False
    """Autograd and tracing record the operations in `compute`: it needs no `fake` or `backward`."""

    tags: ClassVar[tuple[Any, ...]] = ()

    def check(self, a: Arguments) -> None:
        """Refuse bad arguments. This sees fake tensors too, so it reads no tensor's values."""

    def fake(self, a: Arguments) -> Any:
        """Return outputs with the right shapes and dtypes, and no values."""
        raise NotImplementedError

    def compute(self, a: Arguments) -> Any:
        """Return the outputs: new and contiguous, unless they are `out`."""
        raise NotImplementedError

    def save(self, a: Arguments, outputs: tuple[Any, ...]) -> dict[str, Any]:
        """Return the keyword arguments of `backward`."""
        raise NotImplementedError

    def backward(self, grad: Tensor, saved: dict[str, Any]) -> tuple[Tensor | None, ...]:
        """Turn the first output's gradient into one for each of `differentiable`."""
        raise NotImplementedError


class BadArgument(Exception):
    """Reaches the caller as a RuntimeError that begins with the operator's name."""


class Unsupported(Exception):
    """Valid on a card but not built here. Reaches the caller as a NotImplementedError."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise BadArgument(complaint)


def require_one_of(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise BadArgument(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def require_floating(**tensors: Tensor | None) -> None:
    for name, tensor in tensors.items():
        if tensor is not None and not (tensor.is_floating_point() and tensor.element_size() > 1):
            raise BadArgument(f"{name} must be float16, bfloat16 or float32, not {tensor.dtype}")


def require_integers(**tensors: Tensor) -> None:
    for name, tensor in tensors.items():
        require_one_of(f"the dtype of {name}", tensor.dtype, (torch.int32, torch.int64))


def require_same_dtype(**tensors: Tensor | None) -> None:
    dtypes = {name: tensor.dtype for name, tensor in tensors.items() if tensor is not None}
    if len(set(dtypes.values())) > 1:
        found = ", ".join(f"{name} is {dtype}" for name, dtype in dtypes.items())
        raise BadArgument(f"the dtypes must be the same, but {found}")


def require_rank(name: str, tensor: Tensor, *ranks: int) -> None:
    if tensor.dim() not in ranks:
        wanted = " or ".join(map(str, ranks))
        raise BadArgument(f"{name} must have {wanted} dimensions, not shape {list(tensor.shape)}")


def require_shape(name: str, tensor: Tensor, shape: tuple[int, ...]) -> None:
    if tuple(tensor.shape) != tuple(shape):
        raise BadArgument(f"{name} must have shape {list(shape)}, not {list(tensor.shape)}")


def broadcasts(shape: tuple[int, ...], to: tuple[int, ...]) -> bool:
    pairs = zip(reversed(shape), reversed(to), strict=False)
    return len(shape) <= len(to) and all(have == want or have == 1 for have, want in pairs)


def wide_dtype(tensor: Tensor) -> torch.dtype:
    """The dtype to compute in: 16-bit inputs are widened, so that results are rounded once."""
    return torch.float64 if tensor.dtype == torch.float64 else torch.float32


def widen(tensor: Tensor) -> Tensor:
    return tensor.to(wide_dtype(tensor))


def narrow_like(result: Tensor, like: Tensor) -> Tensor:
    """Round a result to the dtype of an input, and lay it out as `empty_like` does."""
    return result.to(like.dtype).contiguous()


def empty_like(tensor: Tensor) -> Tensor:
    return tensor.new_empty(tensor.shape)
