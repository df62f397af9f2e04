"""Conveniences of the dispatcher's Python interface, which torch_npu counts on."""

from typing import Any

import torch

from .wrapping import Function, around


def backend_name() -> str:
    return torch.device("privateuseone").type


def keep_guard(*_: object) -> None:
    """A guard lasts as long as its object, and so as long as a `with` block that makes it."""


@around
def library(original: Function, self: Any, ns: str, kind: str, dispatch_key: str = "") -> None:
    original(self, ns, "IMPL" if kind == "FRAGMENT" else kind, dispatch_key)
    if kind == "FRAGMENT":
        self.kind, self.m = kind, torch._C._dispatch_library(kind, ns, dispatch_key)
