"""Helpers for `Operator.splits`."""

from .base import Arguments, Split


def at(a: Arguments, dim: int, *names: str) -> dict[str, int]:
    """The same dimension of each of these tensors that the call has."""
    return {name: dim for name in names if getattr(a, name, None) is not None}


def unless_shared(a: Arguments, from_end: int, *names: str) -> dict[str, int]:
    """For tensors that may broadcast along the dimension."""
    shapes = {name: getattr(a, name).shape for name in at(a, 0, *names)}
    return {
        name: len(shape) + from_end
        for name, shape in shapes.items()
        if len(shape) >= -from_end and shape[from_end] != 1
    }


def elementwise(a: Arguments, rank: int, *names: str) -> list[Split]:
    return [Split(at(a, dim, *names), (dim,), uneven=True) for dim in range(rank)]
