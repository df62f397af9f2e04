"""Inputs and guards for tests that compare the NPU with the CPU."""

import contextlib
import copy
import functools
import itertools
import os
import statistics
import unittest
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from .. import npu
from ..npu._format import Format, npu_format_cast
from ..npu.utils import _is_gte_cann_version, _sleep

_Test = Callable[..., Any]
_Pair = tuple[torch.Tensor, torch.Tensor]


@contextlib.contextmanager
def freeze_rng_state() -> Iterator[None]:
    """Restore the CPU's generator after a `with` block."""
    with torch.random.fork_rng(devices=[], device_type="npu"):
        yield


def iter_indices(tensor: torch.Tensor) -> Iterable[Any]:
    if tensor.dim() <= 1:
        return range(len(tensor) if tensor.dim() else 0)
    return itertools.product(*map(range, tensor.shape))


def is_iterable(obj: Any) -> bool:
    try:
        iter(obj)
    except TypeError:
        return False
    return True


def get_npu_device() -> str:
    """The device under test, which SET_NPU_DEVICE chooses."""
    return f"npu:{os.environ.get('SET_NPU_DEVICE', '').strip() or 0}"


def set_npu_device() -> str:
    device = get_npu_device()
    npu.set_device(device)
    return device


def _on_both(values: Any, npu_format: int = Format.UNDEFINED, device: Any = None) -> _Pair:
    on_cpu = torch.from_numpy(np.asarray(values))
    on_npu = on_cpu.to(get_npu_device() if device is None else device)
    return on_cpu, on_npu if npu_format == Format.UNDEFINED else npu_format_cast(on_npu, npu_format)


def create_common_tensor(
    item: Sequence[Any], minValue: float, maxValue: float, device: Any = None
) -> _Pair:
    """One uniform sample on the CPU and on the NPU, for an item of [numpy dtype, format, shape]."""
    dtype, npu_format, shape = item[:3]
    return _on_both(np.random.uniform(minValue, maxValue, shape).astype(dtype), npu_format, device)


def create_dtype_tensor(
    shape: Sequence[int],
    dtype: torch.dtype,
    npu_format: int = -1,
    min_value: int = -5,
    max_value: int = 5,
    no_zero: bool = False,
    device: Any = None,
) -> _Pair:
    """One sample on the CPU and on the NPU: bool, half or float, and int32 for any other dtype."""
    floats = {torch.half: np.float16, torch.float: np.float32}
    values: Any
    if dtype in floats:
        values = np.random.uniform(min_value, max_value, shape).astype(floats[dtype])
    elif dtype == torch.bool:
        values = np.random.randint(0, 2, shape).astype(bool)
    else:
        values = np.random.randint(min_value, max_value + 1, shape).astype(np.int32)
    if no_zero:
        values[values == 0] = 1
    return _on_both(values, npu_format if dtype in floats else Format.UNDEFINED, device)


def test_2args_broadcast(fn: Callable[..., torch.Tensor]) -> list[list[Any]]:
    """The results of fn on the CPU and on the NPU, for two pairs of shapes that broadcast."""
    results = []
    for shapes in (((2, 3, 4, 5), (1, 1, 1)), ((2, 3, 4, 5), (4, 5))):
        pairs = [_on_both(np.random.rand(*shape).astype(np.float32)) for shape in shapes]
        results.append([fn(*inputs).cpu().numpy() for inputs in zip(*pairs, strict=True)])
    return results


# Its name would make pytest collect it from each module that imports it.
test_2args_broadcast.__test__ = False  # type: ignore[attr-defined]


def check_operators_in_prof(
    expected_operators: Iterable[str], prof: Any, unexpected_operators: Iterable[str] | None = None
) -> bool:
    """Whether a profile holds all of the expected operators and none of the unexpected."""
    seen = {row.key for row in prof.key_averages()}
    return seen.issuperset(expected_operators) and seen.isdisjoint(unexpected_operators or ())


class _Guard:
    """A decorator that decides when its test runs, so that importing a test starts nothing."""

    def _reason_to_skip(self) -> str | None:
        raise NotImplementedError

    def __call__(self, fn: _Test) -> _Test:
        @functools.wraps(fn)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            if reason := self._reason_to_skip():
                raise unittest.SkipTest(reason)
            return fn(*args, **kwargs)

        return guarded


class SkipIfNoLapack(_Guard):
    def _reason_to_skip(self) -> str | None:
        return None if torch._C.has_lapack else "PyTorch compiled without Lapack"


class SkipIfNotRegistered:
    """Skips tests of Caffe2's operators, which no supported torch has."""

    def __call__(self, message: str) -> Callable[[_Test], _Test]:
        return unittest.skip(f"Cannot import `caffe2.python.core`: {message}")


class SupportedDevices(_Guard):
    """Runs a test only on the named families, such as `Ascend910B` or `Ascend910_93`."""

    def __init__(self, supported_devices: list[str]) -> None:
        self.supported_devices = supported_devices

    def _reason_to_skip(self) -> str | None:
        name = npu.get_device_name(0)
        irregular = (family for family in ("Ascend910_93", "Ascend950") if name.startswith(family))
        family = next(irregular, name[: len("Ascend910B")])
        if family in self.supported_devices:
            return None
        return f"Only run on {self.supported_devices!r}, current device is {family}."


class SkipIfNotGteCANNVersion(_Guard):
    def __init__(self, base_version: str, module: str = "CANN") -> None:
        self.base_version = base_version
        self.module = module

    def _reason_to_skip(self) -> str | None:
        if _is_gte_cann_version(self.base_version, self.module):
            return None
        return f"Only run on {self.module} {self.base_version} or greater."


@functools.cache
def get_cycles_per_ms() -> float:
    """How many of `torch.npu._sleep`'s cycles pass in a millisecond."""
    cycles, times = 1_000_000, []
    for _ in range(9):
        start, end = npu.Event(enable_timing=True), npu.Event(enable_timing=True)
        start.record()
        _sleep(cycles)
        end.record()
        times.append(start.elapsed_time(end))
    return cycles / statistics.median(times)


def _create_scaling_models_optimizers(
    device: Any = "npu", optimizer_ctor: Any = torch.optim.SGD, optimizer_kwargs: Any = None
) -> tuple[Any, ...]:
    """Two equal models, then an optimizer for each."""
    control = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 8)).to(device)
    models = control, copy.deepcopy(control)
    options = {"lr": 1.0, **(optimizer_kwargs or {})}
    return (*models, *(optimizer_ctor(model.parameters(), **options) for model in models))


def _create_scaling_case(
    device: Any = "npu",
    dtype: torch.dtype = torch.float,
    optimizer_ctor: Any = torch.optim.SGD,
    optimizer_kwargs: Any = None,
) -> tuple[Any, ...]:
    """Those four, then four batches, a loss, and the step at which a test injects overflow."""
    sample = functools.partial(torch.randn, 8, 8, dtype=dtype, device=device)
    batches = [(sample(), sample()) for _ in range(4)]
    trainees = _create_scaling_models_optimizers(device, optimizer_ctor, optimizer_kwargs)
    return (*trainees, batches, torch.nn.MSELoss(), 2)
