"""Finds the objects that the table names."""

import importlib
import sys
from typing import Any

import torch

from ..._slot import NOTHING, Slot
from . import PATCHES

__all__ = ["NOTHING", "MissingName", "Slot", "load", "missing", "slot"]


class MissingName(LookupError):
    """The table names something that this installation lacks."""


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
