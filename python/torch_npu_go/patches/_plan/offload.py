"""DeepSpeed's optimizers for the CPU, which would write every page of the state that they hold."""

from collections.abc import Callable
from typing import Any

from ..._builtin.bridge.ledger import assume


class _IdleExtension:
    def __getattr__(self, name: str) -> Callable[..., int]:
        if name.startswith("__"):
            raise AttributeError(name)
        # To the few that are questions, 1 says that a path is supported, in blocks of any size.
        return lambda *_, **__: 1


def idle_builder(original: Any) -> type:
    class Builder(original):  # type: ignore[misc]
        def load(self, *_: object, **__: object) -> _IdleExtension:
            assume(
                original.__name__, "The optimizer on the CPU holds its state, and updates nothing."
            )
            return _IdleExtension()

    return Builder
