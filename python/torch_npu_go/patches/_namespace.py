"""The parts of `torch.cuda` that cannot simply be `torch.npu`'s."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from _torch_npu_go import core

from .._compat import compile_time_constant
from ._engine.slots import NOTHING, Slot, load

# The first capability with bfloat16, which is what scripts mostly want to know.
_CAPABILITY = 8, 0


def _npu(name: str) -> Any:
    return load(f"torch.npu:{name}")


@functools.cache
def _known_of(chip: str) -> dict[str, int]:
    return dict(core.call("chip_properties", text=chip))


class DeviceProperties:
    """An NPU's properties, with CUDA's own fields filled in as for capability 8.0."""

    major, minor = _CAPABILITY
    warp_size = 32
    is_integrated = is_multi_gpu_board = 0
    max_threads_per_multi_processor = 2048
    regs_per_multiprocessor = 65536

    def __init__(self, npu_properties: Any) -> None:
        self._npu_properties = npu_properties
        self.gcnArchName = npu_properties.name
        for name, value in _known_of(npu_properties.name).items():
            if getattr(npu_properties, name, None) is None:  # up to torch_npu 2.5
                setattr(self, name, value)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_npu_properties"), name)

    def __repr__(self) -> str:
        return f"{repr(self._npu_properties)[:-1]}, major={self.major}, minor={self.minor})"


def get_device_capability(device: Any = None) -> tuple[int, int]:
    _npu("get_device_properties")(device)  # refuses a device that does not exist
    return _CAPABILITY


def get_device_properties(_: object) -> Callable[..., DeviceProperties]:
    return lambda device=None: DeviceProperties(_npu("get_device_properties")(device))


def get_device_name(_: object) -> Callable[..., str]:
    return compile_time_constant(lambda device=None: _npu("get_device_name")(device))


def do_nothing() -> None:
    """The counterpart of a function that has no work on this release."""


def never() -> bool:
    return False


class StreamContext:
    """For torch_npu 2.4, which has only the function."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream

    def __enter__(self) -> None:
        self._selected = _npu("stream")(self.stream)
        self._selected.__enter__()

    def __exit__(self, *exception: object) -> None:
        self._selected.__exit__(*exception)


def device_memory_used(_: object) -> Callable[..., int]:
    def used(device: Any = None) -> int:
        free, total = torch.cuda.mem_get_info(device)
        return total - free

    return used


def memory_snapshot(_: object) -> Callable[..., Any]:
    return lambda mempool_id=None, include_traces=True: _segments(mempool_id)


def pool_snapshot(self: Any, include_traces: bool = True) -> list[dict[str, Any]]:
    """The segments of this pool."""
    return _segments(self.id)


def _segments(pool: Any) -> list[dict[str, Any]]:
    """They are the same with or without traces: leaving those out only saves time on CUDA."""
    segments = _npu("memory_snapshot")()
    return [s for s in segments if pool is None or s["segment_pool_id"] == tuple(pool)]


def record_memory_history(original: Callable[..., None]) -> Callable[..., None]:
    def legacy(
        enabled: bool,
        record_context: bool = True,
        trace_alloc_max_entries: int = 1,
        trace_alloc_record_context: bool = False,
        device: Any = None,
        record_context_cpp: bool = False,
        **newer: Any,
    ) -> None:
        original(
            "all" if enabled else None,
            context="alloc" if trace_alloc_record_context else "state" if record_context else None,
            stacks="all" if record_context_cpp else "python",
            max_entries=trace_alloc_max_entries,
            device=device,
            **newer,
        )

    def record(enabled: Any = "all", *args: Any, **kwargs: Any) -> None:
        (legacy if isinstance(enabled, bool) else original)(enabled, *args, **kwargs)

    return record


def use_mem_pool(original: object) -> Any:
    ours = _npu("use_mem_pool")
    # Dynamo looks inside it: for a method where CUDA's is a class, and else for `__wrapped__`.
    return ours if isinstance(original, type) else lambda pool, device=None: ours(pool, device)


def exchange_device(_: object) -> Callable[[int], int]:
    def exchange(device: int) -> int:
        if device < 0:
            return -1
        previous = _npu("current_device")()
        _npu("set_device")(device)
        return int(previous)

    return exchange


def current_raw_stream(device: int, /) -> int:
    """Not every release has `_npu_getCurrentRawStream`."""
    return int(_npu("current_stream")(device).npu_stream)


def get_stream_from_external(_: object) -> Callable[..., Any]:
    return lambda data_ptr, device=None: torch.cuda.ExternalStream(data_ptr, device)


@contextlib.contextmanager
def forward_look_ups(generators: Slot) -> Iterator[None]:
    """Find the default generators, and the public names that only `torch.npu` has, there."""
    fallback = Slot(generators.owner, "__getattr__")
    earlier = vars(generators.owner).get("__getattr__")

    def look_up(name: str) -> Any:
        if name == generators.name or name in _npu("__all__"):
            return _npu(name)
        if earlier is None:
            raise AttributeError(f"module 'torch.cuda' has no attribute {name!r}")
        return earlier(name)

    with fallback.holding(look_up), generators.holding(NOTHING):
        yield
