"""Two conveniences of the dispatcher's Python interface, which torch_npu counts on."""

from typing import Any

import torch

from .wrapping import Function, around


def backport() -> None:
    # Each guard lasts as long as its object, and so as long as a `with` block that makes it.
    for name in ("_DisableFuncTorch", "_DisableTorchDispatch"):
        guard = getattr(torch._C, name)
        guard.__enter__ = guard.__exit__ = lambda *_: None

    # Only the Python class refuses a fragment.
    @around("__init__", torch.library.Library)
    def construct(
        original: Function, self: Any, ns: str, kind: str, dispatch_key: str = ""
    ) -> None:
        original(self, ns, "IMPL" if kind == "FRAGMENT" else kind, dispatch_key)
        if kind == "FRAGMENT":
            self.kind, self.m = kind, torch._C._dispatch_library(kind, ns, dispatch_key)
