"""Calls into the Go core."""

import enum
import json
from typing import Any

from . import address_space

address_space.require_room()

from . import _native  # noqa: E402


class _ErrorKind(enum.IntEnum):
    """Mirrors npucore/errkind.Kind."""

    RUNTIME = 0
    VALUE = 1
    OUT_OF_MEMORY = 2
    UNSUPPORTED = 3
    DISTRIBUTED = 4


def call(function: str, /, **arguments: object) -> Any:
    """Run a function that pyext exposes, with the GIL released."""
    try:
        return json.loads(_native.call(function, json.dumps(arguments)))
    except _native.CoreError as error:
        raise exception(*error.args) from None


def exception(kind: int, message: str) -> Exception:
    """Make the exception that an npu_error stands for."""
    if kind == _ErrorKind.VALUE:
        return ValueError(message)
    if kind == _ErrorKind.UNSUPPORTED:
        return NotImplementedError(message)
    if kind == _ErrorKind.OUT_OF_MEMORY:
        import torch

        # The one name that it has in every supported torch.
        return torch.cuda.OutOfMemoryError(message)
    if kind == _ErrorKind.DISTRIBUTED:
        import torch.distributed

        return torch.distributed.DistBackendError(message)
    return RuntimeError(message)
