"""How busy a device is, and when the host waits for it."""

import os
import time
from typing import Any

from torch_npu_go._builtin.bridge import shim

from .._error_code import ErrCode, pta_error
from . import _options
from ._devices import checked_index

_SYNC_DEBUG_MODES = ("default", "warn", "error")
_CYCLES_PER_SECOND = 1.8e9

_sampled = time.monotonic(), time.process_time()


def utilization(device: Any = None) -> int:
    """The percentage of its processors that this process has used since the last call.

    They are what every built-in device computes on.
    """
    global _sampled
    checked_index(device)
    (then, used_then), _sampled = _sampled, (time.monotonic(), time.process_time())
    offered = (_sampled[0] - then) * len(os.sched_getaffinity(0))
    return max(0, min(100, round(100 * (_sampled[1] - used_then) / offered)))


def set_sync_debug_mode(debug_mode: int | str) -> None:
    """Allow (0), warn of (1) or refuse (2) each op for which the host would wait on a card."""
    if debug_mode in _SYNC_DEBUG_MODES:
        debug_mode = _SYNC_DEBUG_MODES.index(debug_mode)
    if debug_mode not in range(len(_SYNC_DEBUG_MODES)):
        raise RuntimeError(
            "invalid value of debug_mode, expected one of `default`, `warn`, `error`, or 0, 1, 2"
            + pta_error(ErrCode.PARAM)
        )
    _options.store({"sync_debug_mode": int(debug_mode)})
    shim.call("set_sync_debug_mode", int(debug_mode))


def get_sync_debug_mode() -> int:
    return int(_options.lookup("sync_debug_mode") or 0)


def _sleep(cycles: int) -> None:
    """Hold up the current stream, and so this thread, for some cycles of a card's clock."""
    time.sleep(cycles / _CYCLES_PER_SECOND)
