"""What torch's tensors, storages and lazy modules know only of its own devices."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

from torch_npu.npu import _format, _legacy_types

from ..._slot import Slot

_DLPACK_EXTENSION = 12


def dlpack_device(original: Callable[[torch.Tensor], Any]) -> Callable[[torch.Tensor], Any]:
    return lambda self: (
        (_DLPACK_EXTENSION, self.device.index) if self.device.type == "npu" else original(self)
    )


def deepcopy(original: Callable[..., Any]) -> Callable[..., Any]:
    def copy_with_tag(self: torch.UntypedStorage, memo: dict[Any, Any]) -> Any:
        copied = original(self, memo)
        _format.copy_tag(self, copied)
        return copied

    return copy_with_tag


@contextlib.contextmanager
def list_storage_types(classes: Slot) -> Iterator[None]:
    classes.get().update(_legacy_types.STORAGE_TYPES)
    try:
        yield
    finally:
        classes.get().difference_update(_legacy_types.STORAGE_TYPES)


@contextlib.contextmanager
def let_lazy_parameters_move(allowed: Slot) -> Iterator[None]:
    move = vars(torch.Tensor)["npu"]
    allowed.get().append(move)
    try:
        yield
    finally:
        allowed.get().remove(move)
