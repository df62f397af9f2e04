"""What the user's code gets from `device.type` on an NPU."""

import codecs
import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from ._engine.slots import Slot


class DeviceType(str):
    """The string `npu`, which also passes for `cuda` when it is compared or searched."""

    __slots__ = ()
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str) and str(other) in ("npu", "cuda")

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __contains__(self, part: Any) -> bool:
        return part == "cuda" or part in "npu"

    def startswith(self, prefix: Any, *bounds: Any) -> bool:
        return "npu".startswith(prefix, *bounds) or "cuda".startswith(prefix, *bounds)

    def __copy__(self) -> "DeviceType":
        return self

    def __deepcopy__(self, memo: object) -> "DeviceType":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # A checkpoint must load without this package, and under `weights_only=True`. That refuses
        # `str`, and the one callable that it allows to make a string is `codecs.encode`.
        return codecs.encode, (codecs.encode("npu", "rot13"), "rot13")


NPU = DeviceType("npu")


@contextlib.contextmanager
def write_as_text(representers: Slot) -> Iterator[None]:
    """PyYAML goes by a value's exact type."""
    table = representers.get()
    table[DeviceType] = lambda dumper, value: dumper.represent_str(str(value))
    try:
        yield
    finally:
        del table[DeviceType]


def of(device: torch.device) -> str:
    kind = device.type
    return NPU if kind == "npu" else kind
