"""Kernels that Python code registers for CUDA.

The user's serve the NPU too, unless it has one of its own, whichever is registered first.
"""

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.library import Library

from ._engine import callers

_NPU_KEYS = {
    "CUDA": "PrivateUse1",
    "AutogradCUDA": "AutogradPrivateUse1",
    "AutocastCUDA": "AutocastPrivateUse1",
}


class _Loan:
    """A CUDA kernel in the NPU's place. The library that registered it holds this, and ends it."""

    def __init__(self, namespace: str) -> None:
        self.library: Any = Library(namespace, "IMPL")

    def destroy(self) -> None:
        if self.library is not None:
            self.library._destroy()
            self.library = None


_loans: weakref.WeakValueDictionary[tuple[str, str], _Loan] = weakref.WeakValueDictionary()


def key_for_device(original: Callable[[str], str]) -> Callable[[str], str]:
    """Keep the two devices apart here, or one's kernel would replace the other's."""
    return lambda device_type: "CUDA" if str(device_type) == "cuda" else original(device_type)


def impl(original: Callable[..., None]) -> Callable[..., None]:
    users = callers.users()

    def register(self: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> None:
        key = dispatch_key or self.dispatch_key
        npu_key = _NPU_KEYS.get(key, "")
        lends = npu_key and users[callers.module_behind("torch.library", "torch._library")]
        op = _qualified(self.ns, op_name)
        if earlier := _loans.pop((op, npu_key if lends else key), None):
            earlier.destroy()
        original(self, op_name, fn, dispatch_key, **options)
        if lends and not _has_kernel(op, npu_key):
            loan = _loans[op, npu_key] = _Loan(self.ns)
            self._registration_handles.append(loan)
            kernel = _without_autocast(fn) if key == "AutocastCUDA" else fn
            original(loan.library, op_name, kernel, npu_key, **options)

    return register


def _qualified(namespace: str, op: Any) -> str:
    name = op.name() if isinstance(op, torch._ops.OpOverload) else str(op)
    return name if "::" in name else f"{namespace}::{name}"


def _has_kernel(op: str, key: str) -> bool:
    try:
        return torch._C._dispatch_has_kernel_for_dispatch_key(op, key)
    except RuntimeError:  # a kernel may come before its op's definition
        return False


def _without_autocast(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """The kernel calls its op again with only CUDA's autocast off, which would never end."""
    if kernel is torch.library.fallthrough_kernel:
        return kernel
    keys = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastPrivateUse1)

    def run(*args: Any, **kwargs: Any) -> Any:
        with torch._C._ExcludeDispatchKeyGuard(keys):
            return kernel(*args, **kwargs)

    return run
