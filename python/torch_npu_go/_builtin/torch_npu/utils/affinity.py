"""Binds the calling thread, which here also runs the kernels, to some of the host's cores."""

import os
import threading
from typing import Any

from .._error_code import ErrCode, pta_error

_thread = threading.local()


def _set_thread_affinity(core_range: list[int] | list[list[int]] | None = None) -> None:
    """Bind to the cores from first to last, given as one pair or a list. None allows them all."""
    cores = range(os.cpu_count() or 1) if core_range is None else _cores_in(core_range)
    before = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, cores)
    except OSError:
        raise ValueError(
            f"Invalid core range: {core_range} holds no core that this process may use, such as "
            f"{sorted(before)}" + pta_error(ErrCode.VALUE)
        ) from None
    vars(_thread).setdefault("unbound", before)


def _reset_thread_affinity() -> None:
    """Give the thread the cores that it had before it was first bound."""
    if unbound := vars(_thread).pop("unbound", None):
        os.sched_setaffinity(0, unbound)


def _is_pair(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and all(isinstance(n, int) for n in value)


def _cores_in(core_range: Any) -> set[int]:
    pairs = [core_range] if _is_pair(core_range) else core_range
    if not (isinstance(pairs, list) and pairs and all(map(_is_pair, pairs))):
        raise ValueError(
            f"Invalid core range: {core_range}; give [first, last] or a list of such pairs"
            + pta_error(ErrCode.PARAM)
        )
    for first, last in pairs:
        if not 0 <= first <= last:
            raise ValueError(
                f"Invalid core range values: [{first}, {last}]; they must ascend from 0"
                + pta_error(ErrCode.VALUE)
            )
    return {n for n in range(os.cpu_count() or 1) if any(a <= n <= b for a, b in pairs)}
