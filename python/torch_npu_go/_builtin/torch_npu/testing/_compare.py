"""The vendor's two notions of equality, which Ascend projects' tolerances are tuned to.

Each function returns what differs, or None.
"""

import dataclasses
import math
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from numbers import Number
from typing import Any

import numpy as np
import torch

from .common_utils import is_iterable


def _first(differences: Iterable[str | None]) -> str | None:
    return next(filter(None, differences), None)


def relative_difference(x: Any, y: Any, prec: float, prec16: float, convert: bool) -> str | None:
    """The rule of `assertRtolEqual`: a share `prec` of the elements may be further than `prec`."""
    if isinstance(x, Sequence) and isinstance(y, Sequence):
        pairs = zip(x, y, strict=False)
        return _first(relative_difference(a, b, prec, prec16, convert) for a, b in pairs)
    if isinstance(x, Sequence) and isinstance(y, torch.Tensor):
        x = torch.as_tensor(x, dtype=y.dtype)
    if isinstance(y, Sequence) and isinstance(x, torch.Tensor):
        y = torch.as_tensor(y, dtype=x.dtype)
    x, y = _as_cpu_tensor(x), _as_cpu_tensor(y)
    x = x.to(y.dtype) if convert else x
    if x.shape != y.shape:
        return f"shape error: {tuple(x.shape)} and {tuple(y.shape)}"
    if x.dtype != y.dtype:
        return f"dtype error: {x.dtype} and {y.dtype}"
    if x.dtype == torch.bool:
        wrong, allowed = int((x != y).sum()), 0.0
    elif x.dtype == torch.bfloat16:
        wrong, allowed = int((~torch.isclose(x, y, rtol=prec16, atol=prec16)).sum()), 0.0
    elif not torch.equal(x.isnan(), y.isnan()):
        return "result error: NaNs are in different places"
    else:
        tolerance = prec16 if x.dtype == torch.float16 else prec
        wrong, allowed = _outliers(x, y, tolerance), x.numel() * tolerance
    return f"result error: {wrong} of {x.numel()} elements differ" if wrong > allowed else None


def _as_cpu_tensor(value: Any) -> torch.Tensor:
    if isinstance(value, torch.Tensor):
        return value.detach().cpu()
    return torch.from_numpy(np.array(value))


def _outliers(x: torch.Tensor, y: torch.Tensor, tolerance: float) -> int:
    """The elements beyond the tolerance, by whichever of two measures finds fewer."""
    if not (x.is_floating_point() or x.is_complex()):
        x, y = x.double(), y.double()
    differs = (x != y) & ~x.isnan()
    x, y = x[differs], y[differs]
    absolute = (x - y).abs()
    relative = absolute / torch.maximum(x.abs(), y.abs())
    return min(int((~(error <= tolerance)).sum()) for error in (absolute, relative))


@dataclasses.dataclass
class Absolute:
    """The rule of `assertEqual`: containers item by item, and numbers to within `prec`."""

    prec: float
    allow_inf: bool | None = False
    exact_dtype: bool = False

    def difference(self, x: Any, y: Any) -> str | None:
        if isinstance(x, torch.Tensor) and isinstance(y, torch.Tensor):
            return self._of_tensors(x, y)
        if isinstance(x, Number | np.bool_) or isinstance(y, Number | np.bool_):
            return self._of_numbers(_scalar(x), _scalar(y))
        if isinstance(x, OrderedDict) and isinstance(y, OrderedDict):
            return self.difference(list(x.items()), list(y.items()))
        if isinstance(x, dict) and isinstance(y, dict):
            keys = self.difference(set(x), set(y))
            return keys or _first(self.difference(x[key], y[key]) for key in x)
        is_whole = isinstance(x, str | bytes | set) and isinstance(y, str | bytes | set)
        if is_whole or not (is_iterable(x) and is_iterable(y)):
            return None if x == y else f"{x!r} != {y!r}"
        if len(x) != len(y):
            return f"lengths {len(x)} and {len(y)} differ"
        return _first(map(self.difference, x, y))

    def _of_numbers(self, x: Any, y: Any) -> str | None:
        if not (isinstance(x, Number) and isinstance(y, Number)):
            return None if x == y else f"{x!r} != {y!r}"
        a: Any = x
        b: Any = y
        if math.inf in (abs(a), abs(b)) and not self.allow_inf:
            return f"Expected finite numeric values - x={a}, y={b}"
        return None if a == b or abs(a - b) <= self.prec else f"{a} != {b} within {self.prec}"

    def _of_tensors(self, x: torch.Tensor, y: torch.Tensor) -> str | None:
        if (x.shape, x.layout, x.is_quantized) != (y.shape, y.layout, y.is_quantized):
            return f"{x.layout} {tuple(x.shape)} and {y.layout} {tuple(y.shape)} differ in form"
        if (self.exact_dtype or x.is_quantized) and x.dtype != y.dtype:
            return f"{x.dtype} != {y.dtype}"
        x, y = _values(x), _values(y)
        if x.device.type == "cpu" and x.dtype in (torch.float16, torch.bfloat16):
            x = x.float()
        x, y = x.cpu(), y.cpu().to(x.dtype)
        is_settled = ((x == y) & (x.isfinite() | bool(self.allow_inf))) | (x.isnan() & y.isnan())
        if is_settled.all():
            return None
        x, y = x[~is_settled], y[~is_settled]
        if x.is_floating_point() or x.is_complex():
            error = (x - y).abs().max().item()
        else:
            error = max(abs(a - b) for a, b in zip(x.tolist(), y.tolist(), strict=True))
        return None if error <= self.prec else f"tensors differ by {error}, more than {self.prec}"


def _scalar(value: Any) -> Any:
    return value.item() if isinstance(value, torch.Tensor | np.generic | np.ndarray) else value


def _values(tensor: torch.Tensor) -> torch.Tensor:
    tensor = tensor.detach()
    return tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
