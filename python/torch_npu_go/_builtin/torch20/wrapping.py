"""Replaces one of torch's functions with one that may call it."""

import functools
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


def around(name: str, *owners: Any) -> Callable[[Function], Function]:
    """Put the decorated function in each owner's place. Its first argument is the original."""
    original = getattr(owners[0], name)

    def install(function: Function) -> Function:
        @functools.wraps(original)
        def replacement(*args: Any, **kwargs: Any) -> Any:
            return function(original, *args, **kwargs)

        for owner in owners:
            setattr(owner, name, replacement)
        return replacement

    return install
