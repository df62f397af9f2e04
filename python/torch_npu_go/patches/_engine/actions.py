"""Carries out one entry of the table. Each action is a context manager, and leaving undoes it."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from torch.jit import _builtins as script_builtins

from . import arguments, callers, fitting, slots, stand_ins
from .table import Entry

# The original and the replacement of each attribute that is replaced now.
swaps: dict[Entry, tuple[Any, Any]] = {}
# The entries whose targets now only raise, with what is missing.
unsupported: dict[Entry, str] = {}


@contextlib.contextmanager
def perform(entry: Entry) -> Iterator[None]:
    slot = slots.slot(entry.target)
    original = slot.get()
    if original is slots.NOTHING and entry.presence != "created":
        raise slots.missing(entry.target)
    with contextlib.ExitStack() as undo:
        if entry.action == "install":
            undo.enter_context(slots.load(entry.source)(slot))
            yield
            return
        if entry.action == "supply":
            undo.enter_context(stand_ins.supplying(entry.name))
            yield
            return
        if entry.action == "fit":
            replacement = _fitted(entry, original, undo)
        else:
            source = slots.load(entry.source) if entry.source else None
            replacement = (
                source if entry.action == "alias" else _replacement(entry, source, original)
            )
        undo.enter_context(slot.holding(replacement))
        undo.enter_context(_scripted_as(original, replacement))
        swaps[entry] = original, replacement
        undo.callback(swaps.pop, entry)
        yield


def _fitted(entry: Entry, original: Any, undo: contextlib.ExitStack) -> Any:
    try:
        source = _source_or_fallback(entry)
    except slots.MissingName as error:
        if not entry.presence:
            raise
        source, unsupported[entry] = None, str(error)
        undo.callback(unsupported.pop, entry)
    for other, (replaced, replacement) in swaps.items():
        if replaced is original and other.source == entry.source:
            return replacement  # one object that two modules hold stays one
    if source is None:
        made = fitting.refusal(entry, original)
    else:
        made = fitting.fit(entry, original, source, undo)
    is_new = made is not source and inspect.isfunction(made)
    return _disguised(made, original, entry.target) if is_new else made


def _source_or_fallback(entry: Entry) -> Any:
    try:
        return slots.load(entry.source)
    except slots.MissingName:
        if not entry.fallback:
            raise
        return slots.load(entry.fallback)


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
