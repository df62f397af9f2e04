"""A short way to write the source of a `wrap` row."""

from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


def around(function: Function) -> Callable[[Function], Function]:
    """The decorated function takes the original's place, and gets it as its first argument."""
    return lambda original: lambda *args, **kwargs: function(original, *args, **kwargs)
