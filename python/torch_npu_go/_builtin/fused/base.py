"""What a fused operator is made of, and the checks that the operators share."""

from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor

Arguments = SimpleNamespace
"""Every argument of one call under its name in the schema, with the defaults filled in."""

Random = Callable[..., Tensor]
"""Given sizes, makes a CPU tensor of random numbers in the dtype under test."""

Sample = tuple[tuple[Any, ...], dict[str, Any]]

SUMMED = ""
"""In `Split.outputs`: each rank holds one term of a sum."""


class Split(NamedTuple):
    """A dimension along which an operator treats the parts of its inputs separately.

    `inputs` gives the dimension to split of each tensor that has it, the main one first. An entry
    of `outputs` is a dimension, None for no split, or the name of an input: split as that one is,
    or else a sum over the ranks, as the gradient of a shared input is.
    """

    inputs: dict[str, int]
    outputs: tuple[int | str | None, ...]
    counter: str | None = None  # an argument that counts along this dimension
    units: int = 0  # how many indivisible pieces the dimension has, if fewer than its size
    uneven: bool = False  # whether parts may differ in size, and be empty


class Backward(NamedTuple):
    """What a backward pass starts from."""

    grads: tuple[Any, ...]  # for each output; None if nothing depends on it
    saved: dict[str, Any]
    wanted: list[bool]  # for each of `differentiable`

    @property
    def grad(self) -> Any:
        return self.grads[0]


class Operator:
    """One overload of `torch.ops.npu`, which runs as one kernel. An instance holds no state.

    The table in docs/fused-ops.md takes the first lines of a subclass's docstring and of its
    `splits`.
    """

    schema: str
    """The vendor's, to the letter."""

    namespace: str = "npu"
    """Its place in `torch.ops`."""

    hidden: bool = False
    """A kernel of ours that the vendor has no name for. It is defined in `HIDDEN`."""

    unsupported: tuple[str, ...] = ()
    """Arguments that are refused, by name, unless they have their default value."""

    unsupported_cases: str = ""
    """For the docs: what else raises `Unsupported`."""

    differentiable: tuple[str, ...] = ()
    """Tensor arguments that have gradients. With none, a backward pass raises."""

    differentiable_outputs: tuple[int, ...] = (0,)

    higher_order: bool = False
    """Forward mode and second derivatives are allowed. Autograd must follow `compute`."""

    updates: tuple[str, ...] = ()
    """Arguments that change although the schema does not say so. The first is also the result."""

    returned: tuple[str | None, ...] = ()
    """With `updates`, where there are several results: the argument that each is, or None for one
    that `compute` returns."""

    on_any_device: tuple[str, ...] = ()
    """Tensor arguments that need not be on the others' device."""

    other_layouts: bool = False
    """Sparse and nested tensors are taken, as far as the ops in `compute` take them.

    Such a call is no kernel: `compute` gets the npu tensors, and each op in it is launched.
    """

    tags: tuple[Any, ...] = ()

    def check(self, a: Arguments) -> None:
        """Refuse bad arguments. This sees fake tensors too, so it reads no tensor's values."""

    def fake(self, a: Arguments) -> Any:
        """Return outputs with the right shapes and dtypes, and no values."""
        raise NotImplementedError

    def compute(self, a: Arguments) -> Any:
        """Return new tensors, laid out as `fake` says, that are not views of larger ones.

        All tensors are on the CPU. The card is the current npu, whose generator is the one to use.
        """
        raise NotImplementedError

    def invent(self, a: Arguments) -> Any:
        """Under a plan, return outputs whose integers are worth having, though floats are hollow.

        Hollow tensors come as meta tensors, and the others on the CPU. So may the outputs be.
        Without this method, they are those of `fake`.
        """
        raise NotImplementedError

    def save(self, a: Arguments, outputs: tuple[Any, ...]) -> dict[str, Any]:
        """Return what `backward` needs: no more tensors than the vendor's keeps."""
        return dict(vars(a))

    def backward(self, b: Backward) -> Sequence[Tensor | None]:
        """Launch a kernel that gives a gradient for each of `differentiable`.

        Without this method, one is made that runs autograd over `compute`, on what `save` gave.
        """
        raise NotImplementedError

    def splits(self, a: Arguments) -> list[Split]:
        """Where it can run on a DTensor's shards. With none, the inputs are gathered."""
        return []

    def flops(self, a: Arguments) -> int:
        """Those of its matrix products, at two for a multiplication and an addition."""
        return 0

    def samples(self, rand: Random) -> Iterable[Sample]:
        """Small valid calls, on CPU tensors, that the tests move to a card."""
        return ()

    @property
    def name(self) -> str:
        return self.schema.partition("(")[0].partition(".")[0]

    @property
    def is_exported(self) -> bool:
        """Whether `torch_npu` has it. ATB's newer operators are only in `torch_npu.atb`."""
        return not self.hidden and (self.namespace == "npu" or self.name.startswith("_npu_"))

    def overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Operator, method)


HIDDEN = torch.ops._torch_npu_go


def sample(*args: Any, **kwargs: Any) -> Sample:
    return args, kwargs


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
    if len({tensor.dtype for tensor in tensors.values() if tensor is not None}) > 1:
        found = (f"{name} is {t.dtype}" for name, t in tensors.items() if t is not None)
        raise BadArgument(f"the dtypes must be the same, but {', '.join(found)}")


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
    dtype = wide_dtype(tensor)
    return tensor if tensor.dtype is dtype else tensor.to(dtype=dtype)


def narrow_like(result: Tensor, like: Tensor) -> Tensor:
    """Round a result to the dtype of an input, and lay it out as `empty_like` does."""
    return (result if result.dtype is like.dtype else result.to(dtype=like.dtype)).contiguous()


def on_meta(a: Arguments) -> Arguments:
    tensors = {name: value.to("meta") for name, value in vars(a).items() if torch.is_tensor(value)}
    return Arguments(**vars(a) | tensors)


def compact_copy(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


def empty_like(tensor: Tensor) -> Tensor:
    return tensor.new_empty(tensor.shape)
