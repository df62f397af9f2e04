"""An FSDP2 training step on two ranks: npu and hccl beside the CPU and Gloo."""

import json
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.multiprocessing.spawn import start_processes

import torch_npu_go  # noqa: F401

from . import ratios, workload
from .ratios import Ratio

_SHAPES = {"tiny": workload.TINY, "mid-sized": workload.MID}


def _sharded_step(shape: workload.Shape, device: str, backend: str) -> Callable[[], None]:
    mesh = DeviceMesh.from_group(dist.new_group(backend=backend), device)
    model = workload.build(shape, device)
    for part in (*model[1:-1], model):
        fully_shard(part, mesh=mesh)
    return workload.training_step(model, shape, device)


def _rank_main(rank: int, folder: Path) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    torch.accelerator.set_device_index(rank)
    dist.init_process_group("hccl", (folder / "store").as_uri(), world_size=2, rank=rank)
    results = {}
    for name, shape in _SHAPES.items():
        steps = _sharded_step(shape, "npu", "hccl"), _sharded_step(shape, "cpu", "gloo")
        sides = (partial(ratios.seconds_each, step, 2) for step in steps)
        results[name] = ratios.in_turn(*sides, rounds=9)
    (folder / f"{rank}.json").write_text(json.dumps(results))
    dist.destroy_process_group()


def measure() -> Iterator[Ratio]:
    with tempfile.TemporaryDirectory() as folder:
        start_processes(_rank_main, (Path(folder),), nprocs=2)
        for name, sides in json.loads(Path(folder, "0.json").read_text()).items():
            yield Ratio(f"FSDP2 step, {name}", "CPU with Gloo", "s", *sides)


def main() -> None:
    ratios.print_table("Two ranks", measure())


if __name__ == "__main__":
    main()
