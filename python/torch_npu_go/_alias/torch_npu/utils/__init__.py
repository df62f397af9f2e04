"""Helpers that the vendor's package keeps under `torch_npu.utils`."""

from typing import Any

from .._lazy import submodule


def __getattr__(name: str) -> Any:
    return submodule(__name__, name)
