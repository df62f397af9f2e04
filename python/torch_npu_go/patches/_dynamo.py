"""Gives traced code the answers of `_callers`, deciding by the module that is being traced.

These run in the middle of dynamo's own import, so they import none of it.
"""

import contextlib
import sys
import types
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import torch

from . import _namespace, _tensors, _two_names
from ._engine import actions, callers
from ._engine.slots import NOTHING, MissingName, Slot

_CONSTANTS = "torch._dynamo.variables.constant"
# What a variable's attribute look-up has been called, newest first.
_LOOK_UPS = "tp_getattro_impl", "getattro_impl", "var_getattr"


def _constant(value: object) -> Any:
    return sys.modules[_CONSTANTS].ConstantVariable.create(value)


def is_cuda(original: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    users = callers.users()

    def trace(tensor: Any, tracer: Any) -> Any:
        if tensor.device is not None and users[tracer.f_globals.get("__name__")]:
            return _constant(_tensors.is_cuda(tensor))
        return original(tensor, tracer)

    return trace


def legacy_types(original: Callable[..., Any]) -> Callable[..., Any]:
    users = callers.users()

    def named(argument: Any) -> Any:
        legacy = _tensors.npu_type(getattr(argument, "value", None))
        return argument if legacy is None else _constant(f"torch.npu.{legacy.__name__}")

    def trace(self: Any, tx: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        if name != "type":
            return original(self, tx, name, args, kwargs)
        result = original(
            self, tx, name, list(map(named, args)), {key: named(kwargs[key]) for key in kwargs}
        )
        text = getattr(result, "value", None)
        if _tensors.names_npu_type(text) and users[tx.f_globals.get("__name__")]:
            return _constant(_two_names.of(text))
        return result

    return trace


@contextlib.contextmanager
def trace_device_type(variable: Slot) -> Iterator[None]:
    users = callers.users()
    candidates = (Slot(variable.get(), name) for name in _LOOK_UPS)
    look_up = next((slot for slot in candidates if slot.get() is not NOTHING), None)
    if look_up is None:
        raise MissingName(f"ConstantVariable has none of {', '.join(_LOOK_UPS)}")
    original = look_up.get()

    def trace(constant: Any, tracer: Any, name: str) -> Any:
        value = constant.value
        if name == "type" and isinstance(value, torch.device):
            is_user = users[tracer.f_globals.get("__name__")]
            return _constant(_two_names.device_type(value) if is_user else value.type)
        return original(constant, tracer, name)

    # The types stay constants after a revert, since the user may still hold their values.
    variable.owner.common_constant_types |= {_two_names.TwoNames, _namespace.DeviceProperties}
    with look_up.holding(trace):
        yield


@contextlib.contextmanager
def fold_replacements(folded: Slot) -> Iterator[None]:
    """Dynamo lists, by identity, the functions that it folds, and which of a pair it met depends
    on when it was imported. Both stay listed after a revert, which is harmless."""
    guarded = getattr(folded.owner, "constant_fold_functions_need_guards", {})  # from torch 2.6
    for table in (folded.get(), guarded):
        for pair in actions.swaps.values():
            can_be_listed = all(callable(f) and isinstance(f, Hashable) for f in pair)
            if can_be_listed and any(function in table for function in pair):
                table.update(dict.fromkeys(pair))
    yield


@contextlib.contextmanager
def leave_answers_uncompiled(skip_code: Slot) -> Iterator[None]:
    def skip(code: types.CodeType) -> None:
        skip_code.get()(code)
        for inner in code.co_consts:
            if isinstance(inner, types.CodeType):
                skip(inner)

    for function in (
        callers.answering_function,
        callers.answering_attribute,
        callers._asking_module,
        _two_names.device_type,
        _two_names.backend,
        _tensors.is_cuda,
    ):
        skip(function.__code__)
    yield
