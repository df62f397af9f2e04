"""Shows the ordering check each storage that is saved or pickled, which no op does."""

from typing import Any

import torch

from . import shim

# Ahead of the CPU's own entry, which is at 10 and ends the search.
_PRIORITY = 9


def install() -> None:
    torch.serialization.register_package(_PRIORITY, _judge, lambda _storage, _location: None)


def _judge(storage: Any) -> None:
    if isinstance(storage, torch.TypedStorage):
        storage = storage._untyped_storage
    if storage.device.type == "cpu":
        shim.call("judge_saving", storage.data_ptr(), storage.nbytes())
