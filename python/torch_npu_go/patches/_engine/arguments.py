"""Rewrites the arguments that an entry declares. Whatever is not CUDA's passes through as it is."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import torch

from _torch_npu_go import core

from ..._compat import compile_time_constant
from .slots import MissingName, load


def device_type(value: Any) -> Any:
    # This also makes a plain string of a `device.type`, which would pass torch's tests for CUDA.
    return "npu" if isinstance(value, str) and value == "cuda" else value


def device_index(value: Any) -> Any:
    return load("torch.npu:_get_device_index")(value, optional=True)


@compile_time_constant
def backend(value: Any) -> Any:
    return _translate_backend(value) if isinstance(value, str) and value.isascii() else value


@functools.lru_cache(maxsize=64)
def _translate_backend(text: str) -> str:
    return str(core.call("translate_backend", text=text))


def map_location(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    twins = {twin_tag(tag): place for tag, place in value.items() if isinstance(tag, str)}
    twins.pop("", None)
    return {**twins, **value}


@functools.lru_cache(maxsize=256)
def twin_tag(tag: str) -> str:
    return str(core.call("twin_tag", text=tag))


def activities(values: Any) -> Any:
    if values is None:
        return None
    kinds = torch.profiler.ProfilerActivity
    return [kinds.PrivateUse1 if value == kinds.CUDA else value for value in values]


_KINDS: dict[str, Callable[[Any], Any]] = {
    "device_type": device_type,
    "device_index": device_index,
    "backend": backend,
    "map_location": map_location,
    "activities": activities,
}


def translating(function: Callable[..., Any], kinds: dict[str, str]) -> Callable[..., Any]:
    """Wrap function so that each named argument is translated, however it is passed."""
    for name, kind in kinds.items():
        function = _translating_one(function, name, _KINDS[kind])
    return function


def _translating_one(
    function: Callable[..., Any], name: str, translate: Callable[[Any], Any]
) -> Callable[..., Any]:
    parameters = inspect.signature(function).parameters
    if name not in parameters:
        raise MissingName(f"it has no parameter {name!r}")
    parameter = parameters[name]
    keyword_only = parameter.kind is parameter.KEYWORD_ONLY
    position = sys.maxsize if keyword_only else list(parameters).index(name)
    defaults_to_cuda = parameter.default == "cuda"

    @functools.wraps(function)
    def translated(*args: Any, **kwargs: Any) -> Any:
        if position < len(args):
            args = (*args[:position], translate(args[position]), *args[position + 1 :])
        elif name in kwargs:
            kwargs[name] = translate(kwargs[name])
        elif defaults_to_cuda:
            kwargs[name] = translate("cuda")
        return function(*args, **kwargs)

    return translated
