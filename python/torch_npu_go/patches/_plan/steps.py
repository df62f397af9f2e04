"""Counts whole optimizer steps, and ends the process after the plan's last.

A step is the outermost call of an optimizer, or of a library that drives optimizers. So ZeRO's
sub-groups make one step together. Every rank stops at the same place in the program, straight after
that call, and leaves no peer waiting.
"""

import collections
import functools
import os
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

import torch

from ..._builtin.bridge import ledger
from .job import plan


class _Thread(threading.local):
    outermost: object = None


_thread = _Thread()
# The optimizers that no library has been seen to drive, and the steps of each driver, by id.
_independent: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_taken: collections.Counter[int] = collections.Counter()
_ended = 0
_backward_passes = 0  # since a step was last taken

# More than is usual between two steps. Only a script with no optimizer is stopped there.
_MANY_BACKWARD_PASSES = 128


def note_optimizer(original: Callable[[Any], None]) -> Callable[[Any], None]:
    def note(self: Any) -> None:
        original(self)
        _independent[id(self)] = self
        _taken.setdefault(id(self), _ended)
        weakref.finalize(self, _taken.pop, id(self), None)

    return note


def count_optimizers(original: Callable[..., Any]) -> Callable[..., Any]:
    return lambda step: functools.wraps(step)(count(original(step)))


def count(original: Callable[..., Any]) -> Callable[..., Any]:
    def step(self: Any, *arguments: Any, **named: Any) -> Any:
        if _thread.outermost is not None:
            if _thread.outermost is not self:
                _independent.pop(id(self), None)
            return original(self, *arguments, **named)
        if _ended >= plan().steps:
            _stop_by_force()
        _thread.outermost = self
        try:
            result = original(self, *arguments, **named)
        finally:
            _thread.outermost = None
        _after_step_of(self)
        return result

    return step


def leave_uncounted(original: Callable[[Any], None]) -> Callable[[Any], None]:
    def prepare(optim: Any) -> None:
        outer, _thread.outermost = _thread.outermost, _thread.outermost or optim
        try:
            original(optim)
        finally:
            _thread.outermost = outer

    return prepare


def count_backward(original: Callable[..., None]) -> Callable[..., None]:
    def backward(*arguments: Any, **named: Any) -> None:
        global _backward_passes
        original(*arguments, **named)
        if torch._C._current_graph_task_id() < 0:  # checkpointing nests one pass in another
            _backward_passes += 1
            if _backward_passes == _MANY_BACKWARD_PASSES:
                _note_stepless_loop()

    return backward


def _note_stepless_loop() -> None:
    seen = f"{_MANY_BACKWARD_PASSES} backward passes have gone by with no optimizer step"
    if not _taken:
        ledger.assume("backward", f"{seen}. The script has no optimizer, so the plan ends here.")
        raise SystemExit(0)
    print(
        f"torch-npu-go: {seen}. The plan goes on until it has seen {plan().steps}. "
        "If the script skips its steps for what a loss or a norm says, those values are invented.",
        file=sys.stderr,
    )


def _after_step_of(driver: object) -> None:
    global _ended, _backward_passes
    _backward_passes = 0
    taken = _taken[id(driver)] = max(_taken[id(driver)], _ended - 1, 0) + 1
    if taken > _ended + 1 or (taken > _ended and not any(map(_is_due, _independent.values()))):
        _ended = ledger.end_step()
        if _ended >= plan().steps:
            raise SystemExit(0)


def _is_due(optimizer: Any) -> bool:
    """A script may have several, such as one for matrices and one for the rest."""
    return _taken[id(optimizer)] <= _ended and any(
        parameter.grad is not None
        for group in getattr(optimizer, "param_groups", ())
        for parameter in group["params"]
    )


def _stop_by_force() -> None:
    """The script has caught the SystemExit, and trains on."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)
