"""Describes a call to Go, and notes the plan that was carried out. The fields are described there."""

import contextlib
import ctypes
import functools
import math
import sys
from collections.abc import Iterator
from typing import Any, TypedDict

import torch

from _torch_npu_go import core, runtime

from ..._user_line import tell_user
from .._engine.slots import load


class Plan(TypedDict):
    way: str
    operands: list[str] | None
    narrower: int
    wider: int
    findings: list[object]


class Watch(TypedDict):
    op: str
    dtypes: dict[str, int]
    tall: bool
    mixed: bool
    strided: bool
    always: bool
    form: int


# In a watch's dtypes, for any argument.
ANY_TENSOR = "*"


def code_of(value: torch.dtype | torch.memory_format | torch.layout) -> int:
    """Its number in c10, which follows the object's header."""
    return ctypes.c_int8.from_address(id(value) + object.__basicsize__).value


# Go takes a set of dtypes as bits.
BITS = {d: 1 << code_of(d) for d in vars(torch).values() if isinstance(d, torch.dtype)}
_HALVED = {torch.float64: torch.float32, torch.complex128: torch.complex64}


def dtypes_in(bits: int) -> frozenset[torch.dtype]:
    return frozenset(dtype for dtype, bit in BITS.items() if bit & bits)


@contextlib.contextmanager
def serve(_: object) -> Iterator[None]:
    core.call("set_workarounds", on=True)
    try:
        yield
    finally:
        core.call("set_workarounds", on=False)


def is_npu(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.device.type == "npu"


def tensors_in(value: object) -> list[torch.Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def watches() -> list[Watch]:
    return list(core.call("workaround_watches", chip=_chip()))


def choose(op: str, arguments: dict[str, Any]) -> list[Plan]:
    """The ways to make a call, from the best. There is none for one that the card takes."""
    if (shim := _shim()) and shim.is_inside_kernel():
        return []  # it is no call of the card's
    described = [_argument(name, value) for name, value in arguments.items()]
    return core.call("choose_workarounds", chip=_chip(), op=op, arguments=described) or []


def note(plan: Plan) -> None:
    tell_user(sys._getframe(), "note_workaround", findings=plan["findings"])


@functools.cache
def _chip() -> str:
    return str(load("torch.npu:get_device_name")())


def _shim() -> Any:
    return _builtin_shim() if runtime.name() == "builtin" else None


@functools.cache
def _builtin_shim() -> Any:
    from ..._builtin.bridge import shim

    return shim


def _argument(name: str, value: object) -> dict[str, Any]:
    """As shim/launch/record.cpp describes it."""
    if isinstance(value, torch.dtype | torch.memory_format | torch.layout):
        value = code_of(value)
    items = value if isinstance(value, list | tuple) else [value]
    return {
        "name": name,
        "given": value is not None,
        "tensors": [_tensor(tensor) for tensor in tensors_in(value)],
        "integers": [int(item) for item in items if isinstance(item, int) and item < 2**63],
        "real": float(value) if isinstance(value, int | float) and math.isfinite(value) else 0,
        "text": value if isinstance(value, str) else "",
    }


def _tensor(tensor: torch.Tensor) -> dict[str, Any]:
    dtype = tensor.dtype
    if not is_npu(tensor) or tensor.layout is not torch.strided or tensor.is_nested:
        return {"dtype": BITS[dtype]}
    if dtype in _HALVED and (shim := _shim()) and shim.is_downcast(tensor):
        dtype = _HALVED[dtype]
    # To read a symbolic size would fix it for the compiler.
    shape, strides = (
        [n if isinstance(n, int) else 2 for n in numbers]
        for numbers in (tensor.shape, tensor.stride())
    )
    return {"dtype": BITS[dtype], "onCard": True, "shape": shape, "strides": strides}
