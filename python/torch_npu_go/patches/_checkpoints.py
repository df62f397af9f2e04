"""Loads what was saved on CUDA."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import torch

from _torch_npu_go import core

from ._slots import Slot

# After the CPU's 10 and before CUDA's 20. The registry cannot sort two of the same priority.
_PRIORITY = 19.5


@contextlib.contextmanager
def restore_cuda_on_npu(registry: Slot) -> Iterator[None]:
    torch.serialization.register_package(_PRIORITY, _tag_nothing, _restore)  # type: ignore[arg-type]
    try:
        yield
    finally:
        registry.get().remove((_PRIORITY, _tag_nothing, _restore))


def map_location(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    twins = {_twin(tag): place for tag, place in value.items() if isinstance(tag, str)}
    twins.pop("", None)
    return {**twins, **value}


def _tag_nothing(storage: object) -> None:
    """Saving is unchanged: the runtime tags its own storages."""


def _restore(storage: Any, tag: str) -> Any:
    if not (isinstance(tag, str) and tag.startswith("cuda") and _twin(tag)):
        return None
    return torch.serialization.default_restore_location(storage, _twin(tag))


@functools.lru_cache(maxsize=256)
def _twin(tag: str) -> str:
    return str(core.call("twin_tag", text=tag))
