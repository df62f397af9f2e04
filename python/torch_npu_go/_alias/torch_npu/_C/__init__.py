"""The names of the vendor's extension module that other packages call."""

from typing import Any

from .._lazy import submodule


def _npu_hostEmptyCache() -> None:
    from ..npu import memory

    memory.host_empty_cache()


def __getattr__(name: str) -> Any:
    return submodule(__name__, name)
