"""Loads a submodule when it is first read as an attribute."""

import importlib
import importlib.util
from types import ModuleType


def submodule(package: str, name: str) -> ModuleType:
    """Serve a package's `__getattr__`: import `package.name`, or raise AttributeError."""
    if name.isidentifier() and not name.startswith("__"):
        qualified = f"{package}.{name}"
        if importlib.util.find_spec(qualified) is not None:
            return importlib.import_module(qualified)
    raise AttributeError(f"module {package!r} has no attribute {name!r}")
