"""Runs callbacks around the import of named modules, without importing them."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Callback = Callable[[str], object]

_callbacks: dict[str, tuple[Callback | None, Callback]] = {}


def watch(module: str, *, before: Callback | None = None, after: Callback) -> None:
    """Call back, with its name, whenever the module's code is about to run and has run."""
    _callbacks[module] = before, after
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _callbacks:
            return None
        # Only the finders behind this one: any ahead of it have had their turn, or are asking.
        for finder in sys.meta_path[sys.meta_path.index(_Finder) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if spec.loader is not None:
                    spec.loader = _Loader(spec)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    """Stands in for a module's loader until it runs, and leaves no trace on the module."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        before, after = _callbacks[self._spec.name]
        if before is not None:
            before(self._spec.name)
        self._loader.exec_module(module)
        after(self._spec.name)
