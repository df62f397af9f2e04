"""`torch.npu.memory`: the caching allocator's controls, and the names of the modules beside it."""

import operator
from typing import Any

import torch

from _torch_npu_go import core
from torch_npu_go._builtin.bridge import findings

from .._error_code import ErrCode, pta_error
from ._memory_pools import MemPool, NPUPluggableAllocator, change_current_allocator, use_mem_pool
from ._memory_snapshot import (  # noqa: F401
    _dump_snapshot,
    _record_memory_history,
    _snapshot,
    memory_snapshot,
)
from ._memory_stats import (
    host_memory_stats,
    host_memory_stats_as_nested_dict,
    max_memory_allocated,
    max_memory_cached,
    max_memory_reserved,
    mem_get_info,
    memory_allocated,
    memory_cached,
    memory_reserved,
    memory_stats,
    memory_stats_as_nested_dict,
    reset_accumulated_host_memory_stats,
    reset_accumulated_memory_stats,
    reset_max_memory_allocated,
    reset_max_memory_cached,
    reset_peak_host_memory_stats,
    reset_peak_memory_stats,
    started_index,
)
from ._memory_summary import memory_summary
from ._runtime import _lazy_init, is_initialized
from .streams import ExternalStream, current_stream

__all__ = [
    "MemPool",
    "NPUPluggableAllocator",
    "caching_allocator_alloc",
    "caching_allocator_delete",
    "change_current_allocator",
    "empty_cache",
    "empty_virt_addr_cache",
    "get_allocator_backend",
    "get_per_process_memory_fraction",
    "host_empty_cache",
    "host_memory_stats",
    "host_memory_stats_as_nested_dict",
    "max_memory_allocated",
    "max_memory_cached",
    "max_memory_reserved",
    "mem_get_info",
    "memory_allocated",
    "memory_cached",
    "memory_reserved",
    "memory_snapshot",
    "memory_stats",
    "memory_stats_as_nested_dict",
    "memory_summary",
    "reset_accumulated_host_memory_stats",
    "reset_accumulated_memory_stats",
    "reset_max_memory_allocated",
    "reset_max_memory_cached",
    "reset_peak_host_memory_stats",
    "reset_peak_memory_stats",
    "set_per_process_memory_fraction",
    "use_mem_pool",
]


def empty_cache() -> None:
    """Give the host the memory that no tensor uses, on every device."""
    if is_initialized():
        core.call("memory_empty_cache")


def empty_virt_addr_cache() -> None:
    """The same as `empty_cache`: here addresses and pages are given back together."""
    empty_cache()


def host_empty_cache() -> None:
    """Give the host the pinned memory that no tensor uses."""
    core.call("pinned_empty_cache")


def get_allocator_backend() -> str:
    """The kind of allocator in use, which is always the caching one."""
    return "native"


def get_per_process_memory_fraction(device: Any = None) -> float:
    """The share of a device's memory that this process may reserve."""
    return float(core.call("memory_fraction", device=started_index(device)))


def set_per_process_memory_fraction(fraction: float, device: Any = None) -> None:
    """Make it an out-of-memory error to reserve more than this share of a device."""
    index = started_index(device)
    if not isinstance(fraction, float):
        raise TypeError(
            "Invalid type for fraction argument, must be `float`" + pta_error(ErrCode.TYPE)
        )
    if not 0 <= fraction <= 1:
        raise ValueError(
            f"Invalid fraction value: {fraction}. Allowed range: 0~1" + pta_error(ErrCode.VALUE)
        )
    core.call("memory_set_fraction", device=index, fraction=fraction)


def caching_allocator_alloc(size: int, device: Any = None, stream: Any = None) -> int:
    """The address of size bytes, to be freed with `caching_allocator_delete`."""
    index, size = started_index(device), operator.index(size)
    if size < 0:
        raise ValueError(f"Invalid memory size: {size}" + pta_error(ErrCode.VALUE))
    if stream is None or (isinstance(stream, int) and stream == 0):
        stream = current_stream(index)
    elif isinstance(stream, int):
        stream = ExternalStream(stream, index)
    elif not isinstance(stream, torch.Stream):
        raise TypeError(
            "Invalid type for stream argument, must be `torch_npu.npu.Stream` or the `int` in its "
            f"npu_stream, not {type(stream).__name__}" + pta_error(ErrCode.TYPE)
        )
    size = min(size, torch.iinfo(torch.int64).max)
    address: int = core.call("memory_allocate", device=index, stream=stream.stream_id, bytes=size)
    if address:
        _raw_addresses.add(address)
    return address


# Freeing any other address would pull a live tensor's memory from under it.
_raw_addresses: set[int] = set()


def caching_allocator_delete(mem_ptr: int) -> None:
    """Free what `caching_allocator_alloc` returned."""
    if mem_ptr == 0:
        return
    try:
        _raw_addresses.remove(mem_ptr)
    except KeyError:
        raise RuntimeError(
            f"invalid device pointer: {mem_ptr!r} did not come from caching_allocator_alloc, or "
            "was already freed" + pta_error(ErrCode.PTR)
        ) from None
    if is_initialized():  # a forked child's memory is its parent's to free
        core.call("memory_release", address=mem_ptr)


def _set_allocator_settings(settings: str) -> None:
    """Change the options of PYTORCH_NPU_ALLOC_CONF that settings names, on every device."""
    _lazy_init()
    findings.judge_settings("reconfigure", settings=settings)
    core.call("memory_configure", settings=settings)
