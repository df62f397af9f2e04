"""Calls into the Go core."""

import json
from typing import Any

from . import address_space

address_space.require_room()

from . import _native  # noqa: E402


def call(function: str, /, **arguments: object) -> Any:
    """Run a function that pyext exposes, with the GIL released."""
    try:
        return json.loads(_native.call(function, json.dumps(arguments)))
    except _native.CoreError as error:
        raise exception(*error.args) from None


def exception(kind: int, message: str) -> Exception:
    """Make the exception that an npu_error stands for."""
    if kind == _native.NPU_ERROR_VALUE:
        return ValueError(message)
    if kind == _native.NPU_ERROR_UNSUPPORTED:
        return NotImplementedError(message)
    if kind == _native.NPU_ERROR_OUT_OF_MEMORY:
        import torch

        # The one name that it has in every supported torch.
        return torch.cuda.OutOfMemoryError(message)
    if kind == _native.NPU_ERROR_DISTRIBUTED:
        import torch.distributed

        return torch.distributed.DistBackendError(message)
    return RuntimeError(message)
