"""Sample inputs that Ascend projects put in place of those of torch's OpInfo entries."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.testing._internal import common_methods_invocations

_samples: Any = common_methods_invocations


def sample_inputs_normal_tensor_second(
    self: Any, device: Any, dtype: torch.dtype, requires_grad: bool, **kwargs: Any
) -> Any:
    """Means of three shapes, with a deviation that is positive, zero, and a tensor."""
    four_axes = [5, 6, 7, 8]
    pairs = ([3, 4], 0.3), ([3, 55], 0), (four_axes, four_axes)
    cases: list[Any] = [(mean, deviation, {}) for mean, deviation in pairs]
    return _samples.sample_inputs_normal_common(self, device, dtype, requires_grad, cases, **kwargs)


def sample_inputs_median_custom(
    self: Any, device: Any, dtype: torch.dtype, requires_grad: bool, **kwargs: Any
) -> Iterator[Any]:
    """Two empty matrices, then the samples of any reduction."""
    for shape in (2, 0), (0, 2):
        empty = torch.empty(shape, device=device, dtype=dtype, requires_grad=requires_grad)
        yield _samples.SampleInput(empty)
    yield from _samples.sample_inputs_reduction(self, device, dtype, requires_grad, **kwargs)
