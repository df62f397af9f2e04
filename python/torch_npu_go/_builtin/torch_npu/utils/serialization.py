"""Saving without waiting for the disk. torch's own `save` and `load` handle npu tensors."""

import io
import os
import pickle
import threading
import uuid
from pathlib import Path
from typing import Any

import torch
from torch.serialization import DEFAULT_PROTOCOL, load

from .._error_code import ErrCode, pta_error

__all__ = ["load", "save_async"]

_last_writer: threading.Thread | None = None


def save_async(
    obj: object,
    f: Any,
    pickle_module: Any = pickle,
    pickle_protocol: int = DEFAULT_PROTOCOL,
    _use_new_zipfile_serialization: bool = True,
    _disable_byteorder_record: bool = False,
    model: torch.nn.Module | None = None,
) -> None:
    """Copy obj now, and write it to a path in the background. The file appears when it is whole.

    A card needs model to hold back the next step until the copy is made; here it is made at once.
    """
    global _last_writer
    if not _use_new_zipfile_serialization:
        raise RuntimeError(
            "torch_npu.save_async writes only the zip format; for the older one, use torch.save"
            + pta_error(ErrCode.PARAM)
        )
    is_path = isinstance(f, str | os.PathLike)
    snapshot = io.BytesIO() if is_path else f
    torch.save(obj, snapshot, pickle_module, pickle_protocol, True, _disable_byteorder_record)
    if not is_path:
        return
    target = Path(f).resolve()
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    # A missing or unwritable folder is the caller's error, not the thread's.
    partial.touch()
    _last_writer = threading.Thread(target=_write, args=(snapshot, partial, target, _last_writer))
    _last_writer.start()


def _write(
    snapshot: io.BytesIO, partial: Path, target: Path, earlier: threading.Thread | None
) -> None:
    # Saves land in the order of their calls, so the last to one path wins.
    if earlier is not None:
        earlier.join()
    try:
        partial.write_bytes(snapshot.getbuffer())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
