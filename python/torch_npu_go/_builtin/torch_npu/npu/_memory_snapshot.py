"""Snapshots of device memory, in the form that PyTorch's memory viewer reads."""

import operator
import os
import pickle
import sys
from typing import Any

import torch

from _torch_npu_go import core
from torch_npu_go._builtin.bridge import shim

from .._error_code import ErrCode, pta_error
from ._runtime import _lazy_init, is_initialized
from .streams import Stream

_MOST_ENTRIES = 2**32 - 1


def _require_one_of(name: str, value: object, *accepted: object) -> None:
    if value not in accepted:
        raise ValueError(
            f"expected {name} to be one of {accepted}, but got {value!r}" + pta_error(ErrCode.VALUE)
        )


def _record_memory_history(enabled: str | bool | None = "all", *args: Any, **kwargs: Any) -> None:
    """Record, on every device, what `_snapshot` shows beyond the present state.

    With "state" each block gets the Python frames that allocated it, unless `context` is None.
    "all" also keeps the latest `max_entries` events of each device, and None stops both.
    """
    if isinstance(enabled, bool):
        _record_in_older_terms(enabled, *args, **kwargs)
    else:
        _record(enabled, *args, **kwargs)


def _record_in_older_terms(
    enabled: bool,
    record_context: bool = True,
    trace_alloc_max_entries: int = sys.maxsize,
    trace_alloc_record_context: bool = False,
    device: Any = None,
    record_context_cpp: bool = False,
    **newer: Any,
) -> None:
    """The form that CUDA scripts use with a bool."""
    older = {"context": "all" if record_context else None, "max_entries": trace_alloc_max_entries}
    _record("all" if enabled else None, **{**older, **newer})


def _record(
    enabled: str | None,
    context: str | None = "all",
    stacks: str = "all",
    max_entries: int = sys.maxsize,
    device: Any = None,
    clear_history: bool = False,
) -> None:
    _require_one_of("enabled", enabled, None, "state", "all")
    _require_one_of("context", context, None, "state", "alloc", "all")
    _require_one_of("stacks", stacks, "python", "all")
    limit = min(max(operator.index(max_entries), 1), _MOST_ENTRIES)
    _lazy_init()
    if clear_history:
        core.call("memory_record_history", limit=0)
    core.call("memory_record_history", limit=limit if enabled == "all" else 0)
    shim.call("record_call_stacks", enabled is not None and context is not None)


def _frames(stack: str) -> list[dict[str, Any]]:
    """Read the text of shim/runtime/call_stacks.cpp."""
    fields = iter(stack.split("\x1f"))
    return [
        {"name": name, "filename": file, "line": int(line)}
        for name, file, line in zip(fields, fields, fields, strict=False)
    ]


def _stream_handle(device: int, stream_id: int) -> int:
    """The npu_stream of a stream, but 0 for a default one, which is how the viewer knows it."""
    return stream_id and Stream(stream_id=stream_id, device_index=device).npu_stream


def _take(history: bool) -> dict[str, Any]:
    if not is_initialized():
        return {"segments": [], "device_traces": []}
    snapshot: dict[str, Any] = core.call("memory_snapshot", history=history)
    frames = [_frames(stack) for stack in snapshot.pop("stacks")]
    for segment in snapshot["segments"]:
        segment["segment_pool_id"] = tuple(segment["segment_pool_id"])
        segment["stream"] = _stream_handle(segment["device"], segment["stream"])
        segment["frames"] = []
        for block in segment["blocks"]:
            block["frames"] = frames[block.pop("origin")]
    for device, trace in enumerate(snapshot["device_traces"]):
        for event in trace:
            event["pool_id"] = tuple(event["pool_id"])
            event["stream"] = _stream_handle(device, event["stream"])
            event["frames"] = frames[event.pop("origin")]
            if event["action"] == "oom":
                event["device_free"] = event.pop("addr")
    return snapshot


def memory_snapshot(mempool_id: tuple[int, int] | None = None) -> list[dict[str, Any]]:
    """The segments of every device, or of one `MemPool`, each with its blocks."""
    return [
        segment
        for segment in _take(history=False)["segments"]
        if mempool_id is None or segment["segment_pool_id"] == tuple(mempool_id)
    ]


def _snapshot(device: Any = None, augment_with_fx_traces: bool = False) -> dict[str, Any]:
    """The "segments" and the "device_traces" of every device."""
    snapshot = _take(history=True)
    augment = getattr(torch._utils, "_augment_memory_snapshot_stack_traces", None)
    if augment_with_fx_traces:
        if augment is None:
            raise NotImplementedError(f"torch {torch.__version__} has no augment_with_fx_traces")
        snapshot = augment(snapshot)
    return snapshot


def _dump_snapshot(
    filename: str | os.PathLike[str] = "dump_snapshot.pickle", augment_with_fx_traces: bool = False
) -> None:
    """Pickle `_snapshot`, for https://pytorch.org/memory_viz."""
    contents = pickle.dumps(_snapshot(augment_with_fx_traces=augment_with_fx_traces))
    with open(filename, "wb") as file:
        file.write(contents)
