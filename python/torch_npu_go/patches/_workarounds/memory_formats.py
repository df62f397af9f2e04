"""channels_last. A card makes no tensor in that format, but takes one that has its strides."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

from _torch_npu_go import _native

from .._engine.slots import Slot
from . import plans

_RANKS = {torch.channels_last: 4, torch.channels_last_3d: 5}
_CONVERSIONS: tuple[str, ...] = (
    "to",
    "cpu",
    "type",
    "float",
    "double",
    "half",
    "bfloat16",
    "cfloat",
    "cdouble",
)
_CONVERSIONS += "bool", "byte", "char", "short", "int", "long"
# The op by which a card refuses each call. In the others, it passes the format over in silence.
_OPS = {"contiguous": "aten::contiguous", "empty": "aten::empty"}
_OPS |= dict.fromkeys(_CONVERSIONS, "aten::_to_copy")


def method(slot: Slot) -> contextlib.AbstractContextManager[None]:
    target = vars(torch.Tensor.__base__)[slot.name]  # another patch may stand in front of it
    return _intercepted(target, lambda self, args, kwargs: _call(target, (self, *args), kwargs))


def function(slot: Slot) -> contextlib.AbstractContextManager[None]:
    target = getattr(torch._C._VariableFunctions, slot.name)
    return _intercepted(target, lambda _, args, kwargs: _call(target, args, kwargs))


@contextlib.contextmanager
def _intercepted(target: Any, handler: Callable[..., Any]) -> Iterator[None]:
    _native.intercept(target, handler, "memory_format", tuple(_RANKS))
    try:
        yield
    finally:
        _native.intercept(target, None, None, ())


def _call(target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name, memory_format = target.__name__, kwargs["memory_format"]
    source: Any = args[0] if args else kwargs.get("input")
    if not _meets_card(name, args, kwargs) or kwargs.get("out") is not None:
        return NotImplemented
    if name == "contiguous" and source.is_contiguous(memory_format=memory_format):
        return NotImplemented
    chosen = plans.choose(_OPS[name], {"memory_format": memory_format}) if name in _OPS else []
    if not (chosen if name in _OPS else plans.are_on()):
        return NotImplemented
    left_out = {"memory_format", "requires_grad"}
    if name in _CONVERSIONS and plans.is_npu(source):  # the host may be about to read the copy
        args, left_out = _blocking(args), left_out | {"non_blocking"}
    plain = target(*args, **{key: value for key, value in kwargs.items() if key not in left_out})
    if plain.dim() != _RANKS[memory_format]:
        raise RuntimeError(
            f"required rank {_RANKS[memory_format]} tensor to use "
            f"{str(memory_format).removeprefix('torch.')} format"
        )
    strides = _strides_for(plain.shape)
    if plain.stride() != strides:
        empty = plain.new_empty_strided(plain.shape, strides)
        plain = empty if name.startswith("empty") else empty.copy_(plain)
    if chosen and plain is not source:
        plans.note(chosen[0])
    return plain.requires_grad_() if kwargs.get("requires_grad") else plain


def _strides_for(shape: torch.Size) -> tuple[int, ...]:
    """torch's own function for this imports sympy, which takes seconds."""
    _, channels, *space = shape
    strides = [channels]
    for size in reversed(space):
        strides.insert(0, strides[0] * size)
    return strides[0], 1, *strides[1:]


def _blocking(args: tuple[Any, ...]) -> tuple[Any, ...]:
    """The first bool of a conversion is `non_blocking`."""
    place = next((i for i, value in enumerate(args) if type(value) is bool), None)
    return args if place is None else (*args[:place], False, *args[place + 1 :])


def _meets_card(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    device = kwargs.get("device")
    if name == "to":
        device = next((a for a in args[1:2] if isinstance(a, str | int | torch.device)), device)
    if device is not None:
        if torch.device(device).type == "npu":
            return True
        if name not in _CONVERSIONS:
            return False
    return any(map(plans.is_npu, (*args, *kwargs.values())))
