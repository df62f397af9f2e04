"""What c10d and DDP allow only to CUDA."""

import functools
from collections.abc import Callable
from typing import Any

import torch.distributed

from ._engine import callers
from ._engine.slots import load

_GROUP_MAKERS = "torch.distributed", "torch_npu", "torch_npu_go"


def is_hccl_available() -> bool:
    return hasattr(torch.distributed.Backend, "HCCL")


def gloo_serves_the_npu(original: Callable[..., None]) -> Callable[..., None]:
    users = callers.users()

    def configure(self: Any, backend: Any) -> None:
        original(self, backend)
        served = self.device_backend_map
        wants_gloo = "gloo" in (served.get("cuda"), served.get("npu")) and _npu_says("is_available")
        if wants_gloo and users[callers.module_behind(*_GROUP_MAKERS)]:
            served.pop("cuda", None)
            served["npu"] = "hccl"

    return configure


def allow_bf16_hooks(original: Callable[..., None]) -> Callable[..., None]:
    def check(self: object, hook: Any) -> None:
        # DDP knows these hooks by name. Under another, it still checks their signature.
        if getattr(hook, "__name__", "").startswith("bf16_compress_") and _npu_says(
            "is_bf16_supported"
        ):
            hook = functools.update_wrapper(functools.partial(hook), hook)
            hook.__name__ = "hook"
        original(self, hook)

    return check


def _npu_says(query: str) -> bool:
    return bool(load(f"torch.npu:{query}")())
