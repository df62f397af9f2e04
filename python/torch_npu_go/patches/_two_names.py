"""What the user's code gets for the name of an NPU, of its tensor types and of its backend."""

import codecs
import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import torch

from ._engine.slots import Slot


class TwoNames(str):
    """Ascend's spelling, which also passes for CUDA's when it is compared or searched."""

    __slots__ = ("_spellings",)
    __hash__ = str.__hash__
    _spellings: tuple[str, str]

    def __init__(self, text: str) -> None:
        self._spellings = text, text.replace("npu", "cuda").replace("hccl", "nccl")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str) and str.__str__(other) in self._spellings

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __contains__(self, part: Any) -> bool:
        return any(part in spelling for spelling in self._spellings)

    def startswith(self, prefix: Any, *bounds: Any) -> bool:
        return any(spelling.startswith(prefix, *bounds) for spelling in self._spellings)

    def endswith(self, suffix: Any, *bounds: Any) -> bool:
        return any(spelling.endswith(suffix, *bounds) for spelling in self._spellings)

    def __copy__(self) -> "TwoNames":
        return self

    def __deepcopy__(self, memo: object) -> "TwoNames":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # A checkpoint must load without this package, and under `weights_only=True`. That refuses
        # `str`, and the one callable that it allows to make a string is `codecs.encode`.
        return codecs.encode, (codecs.encode(str(self), "rot13"), "rot13")


@functools.cache
def of(name: str) -> str:
    return TwoNames(name)


_NPU = of("npu")


def device_type(device: torch.device) -> str:
    kind = device.type
    return _NPU if kind == "npu" else kind


def backend(group: Any = None) -> str:
    name = torch.distributed.get_backend(group)
    return of(str(name)) if "hccl" in name else name


@contextlib.contextmanager
def write_as_text(representers: Slot) -> Iterator[None]:
    """PyYAML goes by a value's exact type."""
    table = representers.get()
    table[TwoNames] = lambda dumper, value: dumper.represent_str(str(value))
    try:
        yield
    finally:
        del table[TwoNames]
