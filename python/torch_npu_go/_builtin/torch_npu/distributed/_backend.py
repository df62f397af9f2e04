"""Registers `hccl` with c10d."""

import atexit
import copy
import functools
import importlib
import os
from types import ModuleType
from typing import Any

import torch
import torch.distributed as dist

from _torch_npu_go.import_hooks import when_imported

from .._C import _distributed_c10d
from .._C._distributed_c10d import ProcessGroupHCCL
from . import _gloo, _interrupts, distributed_c10d

# The ops through which shim/hccl calls Python. They last as long as this object.
_library = torch.library.Library("_torch_npu_go", "FRAGMENT")


def register() -> None:
    for schema, function in {
        "hccl_run_signal_handlers() -> ()": _interrupts.run_signal_handlers,
        "hccl_heeds_interrupt(int presses) -> bool": _interrupts.heeds_interrupt,
        "hccl_dial(__torch__.torch.classes.c10d.ProcessGroup carrier, int group_id, str name, "
        "int timeout_ms) -> ()": _gloo.dial,
    }.items():
        _library.impl(_library.define(schema), function, "CompositeExplicitAutograd")
    dist.Backend.register_backend("hccl", _create, extended_api=True, devices=["npu"])
    if hasattr(dist.ProcessGroup, "_set_default_backend") and not hasattr(
        dist.distributed_c10d, "_get_default_backend_type_for_backend_config"
    ):
        _mend_default_backend()
    _distributed_c10d._lend_methods()
    for name in distributed_c10d.__all__:
        setattr(dist, name, getattr(distributed_c10d, name))
    vars(dist)["register_rendezvous_handler"]("parallel", _parallel_rendezvous)
    when_imported("torch.distributed.nn.functional", _differentiate_all_gather_base)
    when_imported("torch.distributed.tensor", _register_with_dtensor)
    # While the interpreter is whole: our threads may need it, and peers should hear of the end.
    atexit.register(torch.ops._torch_npu_go.hccl_close_all)


def _create(group: Any, options: object) -> Any:
    """Like the vendor, ignore another backend's options and take the rest from the group."""
    ours = copy.copy(options) if isinstance(options, ProcessGroupHCCL.Options) else None
    ours = ours or ProcessGroupHCCL.Options()
    ours.is_high_priority_stream = False
    ours.global_ranks_in_group = list(group.global_ranks_in_group)
    ours.group_id = group.group_id
    _record_flights_only_if_asked()
    return ProcessGroupHCCL(
        group.store, group.group_rank, group.group_size, ours, timeout=group.timeout
    )


def _parallel_rendezvous(url: str, **options: Any) -> Any:
    """The vendor's scheme for `ParallelStore`, which is a `TCPStore` here."""
    return vars(dist)["rendezvous"](url.replace("parallel", "tcp", 1), **options)


def _differentiate_all_gather_base(functional: ModuleType) -> None:
    """torch's own backward pass refuses every backend that it does not know."""
    original = functional._AllGatherBase.backward

    def backward(context: Any, grad: torch.Tensor) -> Any:
        if not grad.is_npu:  # type: ignore[attr-defined]
            return original(context, grad)
        share = grad.new_empty(len(grad) // dist.get_world_size(context.group), *grad.shape[1:])
        dist.reduce_scatter(share, list(grad.split(len(share))), group=context.group)
        return None, share, None

    functional._AllGatherBase.backward = staticmethod(backward)


def _register_with_dtensor(module: ModuleType) -> None:
    if hasattr(module, "DTensor"):
        importlib.import_module("torch_npu.distributed.tensor")


def _record_flights_only_if_asked() -> None:
    """Newer torch logs every call by default. That doubles a small one's time, and our errors
    already say what each rank called."""
    unrecorded: set[str] = getattr(dist.distributed_c10d, "_FR_SELF_RECORDING_BACKENDS", set())
    if os.environ.get("TORCH_FR_BUFFER_SIZE") or os.environ.get("TORCH_NCCL_TRACE_BUFFER_SIZE"):
        unrecorded.discard("hccl")
    else:
        unrecorded.add("hccl")


def _mend_default_backend() -> None:
    """Given "npu:hccl" or no backend, older torch makes the default one that the group lacks."""
    c10d: Any = dist.distributed_c10d
    original = c10d._new_process_group_helper

    @functools.wraps(original)
    def new_group(*arguments: Any, **keywords: Any) -> Any:
        group, store = original(*arguments, **keywords)
        config = c10d._world.pg_backend_config.get(group, "")
        if "npu:hccl" in config and f":{group._get_backend_name()}" not in config:
            group._set_default_backend(dist.ProcessGroup.BackendType.CUSTOM)
        return group, store

    c10d._new_process_group_helper = new_group
