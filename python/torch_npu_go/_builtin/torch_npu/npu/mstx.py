"""Marks and ranges that appear in a profiler's trace. As on a card, bad arguments only warn."""

import contextlib
import functools
import itertools
import threading
import warnings
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch

from .streams import Stream

__all__ = ["annotate", "mstx"]

_Range = torch.profiler.record_function

_range_ids = itertools.count(1)
_started: dict[int, _Range] = {}


class _Pushed(threading.local):
    def __init__(self) -> None:
        self.by_domain: defaultdict[str, list[_Range]] = defaultdict(list)


_pushed = _Pushed()


def _open(caller: str, message: str, stream: Stream | None, domain: str) -> _Range | None:
    valid = {
        "message": isinstance(message, str) and message,
        "domain": isinstance(domain, str) and domain,
        "stream": stream is None or isinstance(stream, Stream),
    }
    for argument, is_valid in valid.items():
        if not is_valid:
            warnings.warn(f"Invalid {argument} for mstx.{caller}; nothing is marked.", stacklevel=3)
            return None
    opened = _Range(message if domain == "default" else f"{domain}: {message}")
    opened.__enter__()
    return opened


def _close(opened: _Range | None) -> None:
    if opened is not None:
        opened.__exit__(None, None, None)


class annotate(contextlib.AbstractContextManager["annotate"]):
    """A range around a `with` block, or around each call of the function that it decorates."""

    def __init__(
        self, message: str = "", stream: Stream | None = None, domain: str = "default"
    ) -> None:
        self.message = message
        self.stream = stream
        self.domain = domain
        self.range_id: int | None = None

    def __enter__(self) -> "annotate":
        self.range_id = mstx.range_start(self.message, self.stream, self.domain)
        return self

    def __exit__(self, exc_type: object, exc_val: object, exc_tb: object) -> None:
        mstx.range_end(self.range_id or 0, self.domain)
        self.range_id = None

    def __call__(self, func: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(func)
        def annotated(*args: Any, **kwargs: Any) -> Any:
            with annotate(self.message or func.__name__, self.stream, self.domain):
                return func(*args, **kwargs)

        return annotated


class mstx:
    annotate = annotate

    @staticmethod
    def mark(message: str, stream: Stream | None = None, domain: str = "default") -> None:
        _close(_open("mark", message, stream, domain))

    @staticmethod
    def range_start(message: str, stream: Stream | None = None, domain: str = "default") -> int:
        """Open a range, and return its id, or 0 if an argument is bad."""
        opened = _open("range_start", message, stream, domain)
        if opened is None:
            return 0
        range_id = next(_range_ids)
        _started[range_id] = opened
        return range_id

    @staticmethod
    def range_end(range_id: int, domain: str = "default") -> None:
        if not isinstance(range_id, int):
            warnings.warn("Invalid id for mstx.range_end; pass range_start's result.", stacklevel=2)
            return
        _close(_started.pop(range_id, None))

    @staticmethod
    def range_push(message: str, stream: Stream | None = None, domain: str = "default") -> int:
        """Open a nested range, and return its depth from 0, or -1 if an argument is bad."""
        opened = _open("range_push", message, stream, domain)
        if opened is None:
            return -1
        _pushed.by_domain[domain].append(opened)
        return len(_pushed.by_domain[domain]) - 1

    @staticmethod
    def range_pop(domain: str = "default") -> int:
        """Close this thread's innermost range, and return its depth, or -1 if there is none."""
        ranges = _pushed.by_domain.get(domain)
        if not ranges:
            return -1
        _close(ranges.pop())
        return len(ranges)

    @staticmethod
    def mstx_range(
        message: str, stream: Stream | None = None, domain: str = "default"
    ) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
        return annotate(message, stream, domain)
