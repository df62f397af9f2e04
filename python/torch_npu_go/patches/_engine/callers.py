"""The one rule for "is this CUDA?": the module that asks decides the answer.

Nothing here enters Go once a patch is in place, because every forked loader worker may ask.
"""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from _torch_npu_go import core

from ..._compat import compile_time_constant
from . import PATCHES

# One answer may stand in front of another, and neither is the caller.
_OWN_GLOBALS = globals()


class Callers(dict[object, bool]):
    """Maps a module's name to whether it is told that an NPU is CUDA."""

    def __init__(self, by_prefix: dict[str, bool], otherwise: bool) -> None:
        self._by_prefix = {"": otherwise, **by_prefix}

    def __missing__(self, module: object) -> bool:
        prefix = module if isinstance(module, str) else ""
        while prefix not in self._by_prefix:
            prefix = prefix.rpartition(".")[0]
        self[module] = self._by_prefix[prefix]
        return self._by_prefix[prefix]


def users() -> Callers:
    """All code but the packages that know about NPUs."""
    return all_but(core.call("npu_aware_modules"))


def all_but(left_out: dict[str, bool]) -> Callers:
    return Callers({prefix: not is_out for prefix, is_out in left_out.items()}, otherwise=True)


def among(prefixes: list[str]) -> Callers:
    return Callers(dict.fromkeys(prefixes, True), otherwise=False)


def module_behind(*intermediaries: str) -> object:
    """The module that called a patched function, by way of these modules or packages or not."""
    passed = tuple(f"{name}." for name in (*intermediaries, PATCHES))
    caller = sys._getframe().f_back
    while caller is not None and f"{caller.f_globals.get('__name__')}.".startswith(passed):
        caller = caller.f_back
    return caller and caller.f_globals.get("__name__")


def module_of(frame: FrameType | None) -> object:
    """The module whose code a frame runs, or for which dynamo is at work in it."""
    return _asking_module(frame, "")


def answering_function(
    callers: Callers, mapped: Callable[..., Any], original: Callable[..., Any], target: str
) -> Callable[..., Any]:
    name = _last_name(target)

    @compile_time_constant
    def answer(*args: Any, **kwargs: Any) -> Any:
        chosen = mapped if callers[_asking_module(sys._getframe(), name)] else original
        return chosen(*args, **kwargs)

    return answer


def answering_attribute(
    callers: Callers, mapped: Callable[[Any], Any], original: Any, target: str
) -> property:
    truth = original.__get__

    def get(self: object) -> Any:
        caller = sys._getframe().f_back
        while caller is not None and caller.f_globals is _OWN_GLOBALS:
            caller = caller.f_back
        return mapped(self) if callers[caller and caller.f_globals.get("__name__")] else truth(self)

    attribute = _Attribute(get)
    attribute.__name__, attribute.__doc__ = _last_name(target), original.__doc__
    return attribute


class _Attribute(property):
    """A property with a name, as `__torch_function__` expects of a tensor's attributes."""

    __name__: str


def _last_name(target: str) -> str:
    return target.replace(":", ".").rpartition(".")[2]


def _asking_module(caller: FrameType | None, name: str) -> object:
    while caller is not None and caller.f_globals is _OWN_GLOBALS:
        caller = caller.f_back
    if caller is None:
        return None
    module = caller.f_globals.get("__name__")
    # Dynamo asks for itself by name. When it calls a function that it does not name, it is
    # folding a call in the code that it traces.
    if str(module).startswith("torch._dynamo.") and name not in caller.f_code.co_names:
        threads = getattr(sys.modules["torch._dynamo.symbolic_convert"], "tls", None)
        tracer = getattr(threads, "current_tx", None) if threads else caller.f_locals.get("tx")
        if tracer is not None:
            return tracer.output.current_tx.f_globals.get("__name__")
    return module
