"""Replaces an attribute reversibly."""

import contextlib
import ctypes
import dataclasses
import gc
import inspect
from collections.abc import Iterator
from typing import Any

NOTHING: Any = object()
_HEAP_TYPE = 1 << 9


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
