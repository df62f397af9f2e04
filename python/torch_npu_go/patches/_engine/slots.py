"""Finds the objects that the table names, and replaces attributes reversibly."""

import contextlib
import ctypes
import dataclasses
import gc
import importlib
import inspect
import sys
from collections.abc import Iterator
from typing import Any

import torch

from . import PATCHES

NOTHING: Any = object()
_HEAP_TYPE = 1 << 9


class MissingName(LookupError):
    """The table names something that this installation lacks."""


@dataclasses.dataclass(frozen=True)
class Slot:
    """An attribute of a module or class."""

    owner: Any
    name: str

    def get(self) -> Any:
        """The attribute as it is stored, so a descriptor stays one. NOTHING if there is none."""
        return inspect.getattr_static(self.owner, self.name, NOTHING)

    @contextlib.contextmanager
    def holding(self, value: Any) -> Iterator[None]:
        """Store value, or with NOTHING remove the attribute, until the block ends."""
        own = vars(self.owner).get(self.name, NOTHING)  # an inherited one is only shadowed
        self._store(value)
        try:
            yield
        finally:
            self._store(own)

    def _store(self, value: Any) -> None:
        if isinstance(self.owner, type) and not self.owner.__flags__ & _HEAP_TYPE:
            # A class defined in C, such as torch.device, refuses setattr. This is its real dict.
            (attributes,) = gc.get_referents(vars(self.owner))
            attributes[self.name] = value
            ctypes.pythonapi.PyType_Modified(ctypes.py_object(self.owner))
        elif value is not NOTHING:
            setattr(self.owner, self.name, value)
        elif self.name in vars(self.owner):
            delattr(self.owner, self.name)


def slot(target: str) -> Slot:
    """The slot that `module:attribute.path` names, in a module that is loaded."""
    module, _, path = target.partition(":")
    *parents, name = path.split(".")
    return Slot(_follow(sys.modules[module], parents, target), name)


def load(source: str) -> Any:
    """The object that `module:attribute.path` names."""
    module, _, path = source.partition(":")
    root = getattr(torch, "npu") if module == "torch.npu" else _import(module)  # noqa: B009
    return _follow(root, path.split("."), source)


def _import(module: str) -> Any:
    return importlib.import_module(module, PATCHES)


def _follow(found: Any, names: list[str], reference: str) -> Any:
    for name in names:
        found = getattr(found, name, NOTHING)
        if found is NOTHING:
            raise missing(reference)
    return found


def missing(reference: str) -> MissingName:
    return MissingName(f"there is no {reference.replace(':', '.')}")
