"""The figures of device memory and of pinned memory."""

import warnings
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from _torch_npu_go import core

from ._devices import checked_index
from ._runtime import _lazy_init, is_initialized
from ._utils import _get_device_index


def started_index(device: Any) -> int:
    """The index of a device, after start-up. The core refuses one that does not exist."""
    _lazy_init()
    return _get_device_index(device, optional=True)


def _leaves(tree: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, int]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def memory_stats_as_nested_dict(device: Any = None) -> dict[str, Any]:
    """`memory_stats`, with a level for each part of a key."""
    if not is_initialized():
        return {}
    stats: dict[str, Any] = core.call("memory_stats", device=started_index(device))
    return stats


def memory_stats(device: Any = None) -> OrderedDict[str, int]:
    """The allocator's statistics, such as "allocated_bytes.all.peak". Empty before start-up."""
    return OrderedDict(sorted(_leaves(memory_stats_as_nested_dict(device))))


def _figure(device: Any, quantity: str, metric: str) -> int:
    stats = memory_stats_as_nested_dict(device)
    return int(stats[quantity]["all"][metric]) if stats else 0


def memory_allocated(device: Any = None) -> int:
    """The bytes that tensors occupy, after rounding."""
    return _figure(device, "allocated_bytes", "current")


def max_memory_allocated(device: Any = None) -> int:
    """The peak of `memory_allocated` since `reset_peak_memory_stats`."""
    return _figure(device, "allocated_bytes", "peak")


def memory_reserved(device: Any = None) -> int:
    """The bytes that the allocator holds, in tensors or in its cache."""
    return _figure(device, "reserved_bytes", "current")


def max_memory_reserved(device: Any = None) -> int:
    """The peak of `memory_reserved` since `reset_peak_memory_stats`."""
    return _figure(device, "reserved_bytes", "peak")


def mem_get_info(device: Any = None) -> tuple[int, int]:
    """The bytes of a device that this process has not reserved, and its capacity."""
    free, total = core.call("memory_available", device=started_index(checked_index(device)))
    return free, total


def reset_peak_memory_stats(device: Any = None) -> None:
    """Lower every peak to its current value."""
    core.call("memory_reset_peaks", device=started_index(device))


def reset_accumulated_memory_stats(device: Any = None) -> None:
    """Zero the "allocated" and "freed" totals, and the counters."""
    core.call("memory_reset_totals", device=started_index(device))


def _deprecate(name: str, fate: str) -> None:
    warnings.warn(f"torch_npu.npu.{name} {fate}", DeprecationWarning, stacklevel=3)


_RESETS_ALL = "now calls torch_npu.npu.reset_peak_memory_stats, which resets every peak"


def memory_cached(device: Any = None) -> int:
    """Deprecated: `memory_reserved`."""
    _deprecate("memory_cached", "has been renamed to torch_npu.npu.memory_reserved")
    return memory_reserved(device)


def max_memory_cached(device: Any = None) -> int:
    """Deprecated: `max_memory_reserved`."""
    _deprecate("max_memory_cached", "has been renamed to torch_npu.npu.max_memory_reserved")
    return max_memory_reserved(device)


def reset_max_memory_allocated(device: Any = None) -> None:
    """Deprecated: `reset_peak_memory_stats`."""
    _deprecate("reset_max_memory_allocated", _RESETS_ALL)
    reset_peak_memory_stats(device)


def reset_max_memory_cached(device: Any = None) -> None:
    """Deprecated: `reset_peak_memory_stats`."""
    _deprecate("reset_max_memory_cached", _RESETS_ALL)
    reset_peak_memory_stats(device)


def host_memory_stats_as_nested_dict() -> dict[str, Any]:
    """`host_memory_stats`, with a level for each part of a key."""
    stats: dict[str, Any] = core.call("pinned_stats")
    return stats


def host_memory_stats() -> OrderedDict[str, int]:
    """The statistics of pinned memory, such as "active_bytes.current"."""
    return OrderedDict(sorted(_leaves(host_memory_stats_as_nested_dict())))


def reset_peak_host_memory_stats() -> None:
    """Lower every peak of pinned memory to its current value."""
    core.call("pinned_reset_peaks")


def reset_accumulated_host_memory_stats() -> None:
    """Zero the totals, counters and timings of pinned memory."""
    core.call("pinned_reset_totals")
