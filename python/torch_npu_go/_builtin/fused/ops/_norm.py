"""Root-mean-square normalisation over the trailing dimensions that gamma spans."""

import torch
from torch import Tensor

from ..base import Arguments, BadArgument, Split, require_floating, wide_dtype
from ..splits import at


def normalise(x: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    # mean, and adding a number, each make a tensor of a scalar, which a small call would feel.
    squares = (x * x).sum(normalised_dims(gamma), keepdim=True)
    rstd = torch.full_like(squares, epsilon).add_(squares, alpha=1 / (gamma.numel() or 1)).rsqrt_()
    return (x * rstd).mul_(gamma), rstd.contiguous()


def check_gamma(x: Tensor, gamma: Tensor) -> None:
    require_floating(input=x, gamma=gamma)
    end, whole = list(gamma.shape), list(x.shape)
    if not end or whole[-len(end) :] != end:
        raise BadArgument(f"gamma's shape {end} must be the end of the input's, {whole}")


def normalised_dims(gamma: Tensor) -> list[int]:
    return list(range(-gamma.dim(), 0))


def rstd_shape(x: Tensor, gamma: Tensor) -> tuple[int, ...]:
    return (*x.shape[: -gamma.dim()], *[1] * gamma.dim())


def empty_rstd(x: Tensor, gamma: Tensor) -> Tensor:
    return x.new_empty(rstd_shape(x, gamma), dtype=wide_dtype(x))


def leading_splits(a: Arguments, inputs: tuple[str, ...], outputs: tuple[str, ...]) -> list[Split]:
    leading = range(getattr(a, inputs[0]).dim() - a.gamma.dim())
    return [Split(at(a, dim, *inputs), outputs) for dim in leading]
