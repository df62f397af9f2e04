"""Carries out one entry of the table. Each action is a context manager, and leaving undoes it."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from torch.jit import _builtins as script_builtins

from . import arguments, callers, slots
from .table import Entry

# The original and the replacement of each attribute that is replaced now.
swaps: dict[Entry, tuple[Any, Any]] = {}


@contextlib.contextmanager
def perform(entry: Entry) -> Iterator[None]:
    slot = slots.slot(entry.target)
    original = slot.get()
    if original is slots.NOTHING and entry.presence != "created":
        raise slots.missing(entry.target)
    source: Any = slots.load(entry.source) if entry.source else None
    if entry.action == "install":
        with source(slot):
            yield
        return
    replacement = source if entry.action == "alias" else _replacement(entry, source, original)
    with slot.holding(replacement), _scripted_as(original, replacement):
        swaps[entry] = original, replacement
        try:
            yield
        finally:
            del swaps[entry]


def _replacement(entry: Entry, source: Any, original: Any) -> Any:
    if isinstance(original, staticmethod):
        return staticmethod(_replacement(entry, source, original.__func__))
    if entry.action == "answer":
        asking = callers.among(entry.callers) if entry.callers else callers.users()
        if not callable(original):
            return callers.answering_attribute(asking, source, original, entry.target)
        made = callers.answering_function(asking, source, original, entry.target)
    elif entry.action == "translate":
        made = arguments.translating(original, entry.arguments or {})
    else:
        made = source(original)
    return _disguised(made, original, entry.target) if inspect.isfunction(made) else made


def _disguised(function: Callable[..., Any], original: Any, target: str) -> Callable[..., Any]:
    """Give function the original's docs and signature, and the name by which it is found now.

    Pickle and the code that torch.fx generates both look a function up by its name.
    """
    functools.update_wrapper(function, original, updated=())
    function.__module__, _, function.__qualname__ = target.partition(":")
    function.__name__ = function.__qualname__.rpartition(".")[2]
    return function


@contextlib.contextmanager
def _scripted_as(original: Any, replacement: Any) -> Iterator[None]:
    """TorchScript knows its builtins by identity, and would try to compile a wrapper."""
    table = script_builtins._get_builtin_table()
    if id(original) not in table or id(replacement) in table:
        yield
        return
    table[id(replacement)] = table[id(original)]
    try:
        yield
    finally:
        del table[id(replacement)]
