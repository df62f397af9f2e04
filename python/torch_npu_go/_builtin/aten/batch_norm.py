"""The pieces of batch normalisation that SyncBatchNorm puts collectives between.

Channels are dimension 1. Statistics are kept in at least float32.
"""

from collections.abc import Callable

import torch
from torch import Tensor


def _widened(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _all_but_channels(x: Tensor) -> list[int]:
    return [0, *range(2, x.dim())]


def _along_channels(per_channel: Tensor, x: Tensor) -> Tensor:
    return per_channel.reshape(-1, *[1] * (x.dim() - 2))


def _stats(x: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(_widened(x), _all_but_channels(x), correction=0)
    return mean, (variance + eps).rsqrt()


def _gather_stats_with_counts(
    x: Tensor,
    means: Tensor,
    invstds: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    momentum: float,
    eps: float,
    counts: Tensor,
) -> tuple[Tensor, Tensor]:
    """Merge the ranks' statistics, one row each."""
    counts = counts.to(means.dtype).reshape(-1, 1)
    total = counts.sum()
    mean = (means * counts).sum(0) / total
    variances = torch.where(counts > 0, invstds.pow(-2) - eps, 0)
    squares = ((variances + (means - mean).square()) * counts).sum(0)
    for running, latest in ((running_mean, mean), (running_var, squares / (total - 1))):
        if running is not None:
            running.copy_(running * (1 - momentum) + latest * momentum)
    return mean, (squares / total + eps).rsqrt()


def _gather_stats(
    x: Tensor,
    means: Tensor,
    invstds: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    momentum: float,
    eps: float,
    count: int,
) -> tuple[Tensor, Tensor]:
    counts = means.new_full((len(means),), count)
    return _gather_stats_with_counts(
        x, means, invstds, running_mean, running_var, momentum, eps, counts
    )


def _normalise(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    invstd: Tensor,
    eps: float,
) -> Tensor:
    scale = invstd if weight is None else invstd * weight
    y = (x - _along_channels(mean, x)) * _along_channels(scale, x)
    return (y if bias is None else y + _along_channels(bias, x)).to(x.dtype)


def _backward_reduce(
    grad: Tensor,
    x: Tensor,
    mean: Tensor,
    invstd: Tensor,
    weight: Tensor | None,
    for_input: bool,
    for_weight: bool,
    for_bias: bool,
) -> tuple[Tensor | None, Tensor | None, Tensor | None, Tensor | None]:
    grad = _widened(grad)
    sum_dy = grad.sum(_all_but_channels(x))
    sum_dy_xmu = (grad * (x - _along_channels(mean, x))).sum(_all_but_channels(x))
    parameter_type = (mean if weight is None else weight).dtype
    return (
        sum_dy if for_input else None,
        sum_dy_xmu if for_input else None,
        (sum_dy_xmu * invstd).to(parameter_type) if for_weight else None,
        sum_dy.to(parameter_type, copy=True) if for_bias else None,
    )


def _backward_input(
    grad: Tensor,
    x: Tensor,
    mean: Tensor,
    invstd: Tensor,
    weight: Tensor | None,
    sum_dy: Tensor,
    sum_dy_xmu: Tensor,
    counts: Tensor,
) -> Tensor:
    total = counts.sum()
    slope = _along_channels(invstd.square() * sum_dy_xmu / total, x)
    centred = grad - _along_channels(sum_dy / total, x) - (x - _along_channels(mean, x)) * slope
    scale = invstd if weight is None else invstd * weight
    return (centred * _along_channels(scale, x)).to(x.dtype)


KERNELS: dict[str, Callable[..., object]] = {
    "batch_norm_stats": _stats,
    "batch_norm_gather_stats": _gather_stats,
    "batch_norm_gather_stats_with_counts": _gather_stats_with_counts,
    "batch_norm_elemt": _normalise,
    "batch_norm_backward_reduce": _backward_reduce,
    "batch_norm_backward_elemt": _backward_input,
}
