"""Registers `hccl` with c10d, and serves shim/hccl's calls into Python."""

import atexit
import copy
from typing import Any

import torch
import torch.distributed as dist

from torch_npu._C._distributed_c10d import ProcessGroupHCCL

from . import gloo, interrupts

# The ops through which shim/hccl calls Python. They last as long as this object.
_library = torch.library.Library("_torch_npu_go", "FRAGMENT")


def register() -> None:
    for schema, function in {
        "hccl_run_signal_handlers() -> ()": interrupts.run_signal_handlers,
        "hccl_heeds_interrupt(int presses) -> bool": interrupts.heeds_interrupt,
        "hccl_dial(__torch__.torch.classes.c10d.ProcessGroup carrier, int group_id, str name, "
        "int timeout_ms) -> ()": gloo.dial,
    }.items():
        _library.impl(_library.define(schema), function, "CompositeExplicitAutograd")
    dist.Backend.register_backend("hccl", _create, extended_api=True, devices=["npu"])
    vars(dist)["register_rendezvous_handler"]("parallel", _parallel_rendezvous)
    # While the interpreter is whole: our threads may need it, and peers should hear of the end.
    atexit.register(torch.ops._torch_npu_go.hccl_close_all)


def _create(group: Any, options: object) -> Any:
    """Like the vendor, ignore another backend's options and take the rest from the group."""
    ours = copy.copy(options) if isinstance(options, ProcessGroupHCCL.Options) else None
    ours = ours or ProcessGroupHCCL.Options()
    ours.is_high_priority_stream = False
    ours.global_ranks_in_group = list(group.global_ranks_in_group)
    ours.group_id = group.group_id
    return ProcessGroupHCCL(
        group.store, group.group_rank, group.group_size, ours, timeout=group.timeout
    )


def _parallel_rendezvous(url: str, **options: Any) -> Any:
    """The vendor's scheme for `ParallelStore`, which is a `TCPStore` here."""
    return vars(dist)["rendezvous"](url.replace("parallel", "tcp", 1), **options)
