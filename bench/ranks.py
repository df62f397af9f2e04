"""Runs a measurement on every rank of an hccl group."""

import multiprocessing
import os
import pickle
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import torch
import torch.distributed as dist
from torch.multiprocessing.spawn import start_processes

import torch_npu_go  # noqa: F401

Result = TypeVar("Result")


def run(measure: Callable[[], Result], ranks: int, hosts: int = 1) -> Result:
    """Return rank 0's result. Ranks on different `hosts` talk over loopback."""
    multiprocessing.get_context("forkserver").set_forkserver_preload(["torch_npu_go"])
    with tempfile.TemporaryDirectory() as folder:
        job = (measure, ranks, hosts, Path(folder))
        start_processes(_rank_main, job, ranks, start_method="forkserver")
        return pickle.loads(Path(folder, "result").read_bytes())


def _rank_main(
    rank: int, measure: Callable[[], object], ranks: int, hosts: int, folder: Path
) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    os.environ["GROUP_RANK"] = str(rank * hosts // ranks)  # as torchrun numbers its hosts
    torch.set_num_threads(1)
    torch.accelerator.set_device_index(rank)
    store, device = (folder / "store").as_uri(), torch.device("npu", rank)
    dist.init_process_group("hccl", store, world_size=ranks, rank=rank, device_id=device)
    result = measure()
    if rank == 0:
        (folder / "result").write_bytes(pickle.dumps(result))
    dist.destroy_process_group()
