"""The allocator's statistics as a table, with the vendor's rows and columns."""

from typing import Any

from ._memory_stats import memory_stats_as_nested_dict, started_index

_WIDTH = 75
_COLUMNS = {
    "current": "Cur Usage",
    "peak": "Peak Usage",
    "allocated": "Tot Alloc",
    "freed": "Tot Freed",
}
_SECTIONS = {
    "allocated_bytes": "Allocated memory",
    "active_bytes": "Active memory",
    "reserved_bytes": "NPU reserved memory",
    "inactive_split_bytes": "Non-releasable memory",
    "allocation": "Allocations",
    "active": "Active allocs",
    "segment": "NPU reserved segments",
    "inactive_split": "Non-releasable allocs",
    "oversize_allocations": "Oversize allocations",
    "oversize_segments": "Oversize NPU segments",
}
_POOLS = {"large_pool": "      from large pool", "small_pool": "      from small pool"}


def _cell(amount: int, total: int, in_bytes: bool) -> str:
    """The amount, in the unit that suits the total which it is part of."""
    base, units = (1024, ["B", "KB", "MB", "GB", "TB"]) if in_bytes else (1000, ["", "K", "M"])
    power = sum(total >= base ** (step + 1) * 3 // 4 for step in range(1, len(units)))
    return f"{amount // base**power:7d} {units[power]:<2}"


def _row(label: str, cells: list[str]) -> str:
    return " " + " | ".join([label.ljust(21), *(cell.ljust(10) for cell in cells)])


def memory_summary(device: Any = None, abbreviated: bool = False) -> str:
    """A printable table of `memory_stats`. Abbreviated, it has no row for each size class."""
    index = started_index(device)
    stats = memory_stats_as_nested_dict(index)
    ooms = f"NPU OOMs: {stats['num_ooms']}"
    retries = f"npuMalloc retries: {stats['num_alloc_retries']}"
    lines = [
        "=" * _WIDTH,
        f"PyTorch NPU memory summary, device ID {index}".center(_WIDTH),
        "-" * _WIDTH,
        f"{ooms:^36}|{retries:^38}",
        "=" * _WIDTH,
        _row("Metric".center(21), list(_COLUMNS.values())),
    ]
    for quantity, title in _SECTIONS.items():
        by_pool = stats[quantity]
        total = by_pool.get("all", by_pool)
        rows = {title: total}
        if "all" in by_pool and not abbreviated:
            rows.update({label: by_pool[pool] for pool, label in _POOLS.items()})
        in_bytes = quantity.endswith("_bytes")
        lines.append("-" * _WIDTH)
        for label, stat in rows.items():
            lines.append(_row(label, [_cell(stat[c], total[c], in_bytes) for c in _COLUMNS]))
    lines.append("=" * _WIDTH)
    return "".join(f"|{line:<{_WIDTH}}|\n" for line in lines)
