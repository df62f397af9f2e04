"""Lets torch's generic streams and events take `torch.npu.Event`.

Two of their methods refuse every subclass of `torch.Event`, or bypass what it overrides. Each
hands such an event the job instead.
"""

from collections.abc import Callable
from typing import Any

import torch


def _is_subclassed(event: object) -> bool:
    return isinstance(event, torch.Event) and type(event) is not torch.Event


def record_event(original: Callable[..., Any]) -> Callable[..., Any]:
    def record(self: torch.Stream, event: Any = None) -> Any:
        if not _is_subclassed(event):
            return original(self, event)
        event.record(self)
        return event

    return record


def elapsed_time(original: Callable[..., float]) -> Callable[..., float]:
    def elapsed(self: torch.Event, end_event: Any) -> float:
        if _is_subclassed(end_event) and not _is_subclassed(self):
            return 0.0 - original(end_event, self)
        return original(self, end_event)

    return elapsed
