"""A module for each operator, with its overloads and gradient. Private ones hold shared maths."""

import importlib
import pkgutil

from ..base import Operator


def discover() -> list[Operator]:
    """An instance of each class with a schema."""
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    modules = [importlib.import_module(f".{name}", __name__) for name in names if name[0] != "_"]
    return [
        value()
        for module in modules
        for value in vars(module).values()
        if isinstance(value, type)
        and value.__module__ == module.__name__
        and issubclass(value, Operator)
        and hasattr(value, "schema")
    ]
