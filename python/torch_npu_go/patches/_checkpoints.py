"""Loads what was saved on CUDA."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from ._engine.arguments import twin_tag
from ._engine.slots import Slot

# After the CPU's 10 and before CUDA's 20. The registry cannot sort two of the same priority.
_PRIORITY = 19.5


@contextlib.contextmanager
def restore_cuda_on_npu(registry: Slot) -> Iterator[None]:
    torch.serialization.register_package(_PRIORITY, _tag_nothing, _restore)  # type: ignore[arg-type]
    try:
        yield
    finally:
        registry.get().remove((_PRIORITY, _tag_nothing, _restore))


def _tag_nothing(storage: object) -> None:
    """Saving is unchanged: the runtime tags its own storages."""


def _restore(storage: Any, tag: str) -> Any:
    if not (isinstance(tag, str) and tag.startswith("cuda") and twin_tag(tag)):
        return None
    return torch.serialization.default_restore_location(storage, twin_tag(tag))
