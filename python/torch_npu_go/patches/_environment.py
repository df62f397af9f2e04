"""Keeps Ascend's environment variables in line with CUDA's and NCCL's."""

import contextlib
import functools
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from _torch_npu_go import core, runtime

from ._engine.slots import Slot


@contextlib.contextmanager
def follow(putenv: Slot) -> Iterator[None]:
    followed = frozenset(map(os.fsencode, core.call("followed_variables")))
    unsetenv = Slot(os, "unsetenv")

    # os.environ makes every change through these two.
    def following(original: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(original)
        def change(name: Any, /, *value: Any) -> None:
            original(name, *value)
            if os.fsencode(name) in followed:
                _derive()

        return change

    with putenv.holding(following(putenv.get())), unsetenv.holding(following(unsetenv.get())):
        try:
            _derive()
            yield
        finally:
            _carry_out(core.call("underive_variables"))


def _derive() -> None:
    version = getattr(sys.modules["torch_npu"], "__version__", "")
    _carry_out(core.call("derive_variables", runtime=runtime.name(), version=str(version)))


def _carry_out(changes: dict[str, Any]) -> None:
    for name, value in changes["variables"].items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    for message in changes["warnings"] or ():
        warnings.warn(message, stacklevel=1)
