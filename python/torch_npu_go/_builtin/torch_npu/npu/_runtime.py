"""Lazy start-up, and the calls that wait for it.

This state is Python's because every forked loader worker reads it (`torch.manual_seed` does), and
such a child must not enter Go for that.
"""

import os
import threading
import warnings
from collections.abc import Callable

import torch

from _torch_npu_go import core
from torch_npu_go._builtin.bridge import findings, record, shim
from torch_npu_go._compat import compile_time_constant

from .._error_code import ErrCode, pta_error

default_generators: tuple[torch.Generator, ...] = ()

_initialized = False
_starting = False
# Reentrant, because queued calls come back through _lazy_init while other threads must wait.
_lock = threading.RLock()
# In order of arrival. A call queued under a key that is taken replaces the earlier one.
_queued: dict[object, Callable[[], object]] = {}


class DeferredNpuCallError(Exception):
    """A call that was queued before start-up failed when it ran."""


@compile_time_constant
def is_initialized() -> bool:
    """Whether this process has started the NPU."""
    return _initialized


@compile_time_constant
def _is_in_bad_fork() -> bool:
    return bool(shim.is_in_bad_fork())


def init() -> None:
    """Start the NPU. Everything that needs it does so by itself."""
    _lazy_init()


@compile_time_constant
def _lazy_init() -> None:
    global _initialized, _starting, default_generators
    if _initialized:
        return
    with _lock:
        if _initialized or _starting:
            return
        shim.start()
        record.note_start()
        count = core.call("visible_devices")["count"]
        default_generators = tuple(shim.default_generator(index) for index in range(count))
        _starting = True
        try:
            _run_queued()
        finally:
            _starting = False
        _initialized = True
    for message in core.call("start_warnings") or ():
        warnings.warn(message, stacklevel=2)
    findings.judge_settings("start")


def _run_queued() -> None:
    # Each call leaves the queue before it runs, so a bad one fails once and the rest still run.
    while _queued:
        call = _queued.pop(next(iter(_queued)))
        try:
            call()
        except Exception as error:
            raise DeferredNpuCallError(
                f"NPU call failed lazily at initialization with error: {error}"
                + pta_error(ErrCode.INTERNAL)
            ) from error


def _lazy_call(cb: Callable[[], object], *, seed: bool = False, seed_all: bool = False) -> None:
    """Run cb now if the NPU has started, else at start-up. Of each kind of seed, the last wins."""
    with _lock:
        if not (_initialized or _starting):
            key = "seed_all" if seed_all else "seed" if seed else object()
            _queued.pop(key, None)
            _queued[key] = cb
            return
    cb()


def _forget_parent() -> None:
    global _initialized, _starting, _lock
    _initialized = _starting = False
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_forget_parent)
