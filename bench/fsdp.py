"""An FSDP2 training step on two ranks: npu and hccl beside the CPU and Gloo."""

from collections.abc import Callable
from functools import partial

import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard

from . import ranks, ratios, workload
from .ratios import Ratio

_SHAPES = {"tiny": workload.TINY, "mid-sized": workload.MID}


def _sharded_step(shape: workload.Shape, device: str, backend: str) -> Callable[[], None]:
    mesh = DeviceMesh.from_group(dist.new_group(backend=backend), device)
    model = workload.build(shape, device)
    for part in (*model[1:-1], model):
        fully_shard(part, mesh=mesh)
    return workload.training_step(model, shape, device)


def _compare() -> list[Ratio]:
    rows = []
    for name, shape in _SHAPES.items():
        steps = _sharded_step(shape, "npu", "hccl"), _sharded_step(shape, "cpu", "gloo")
        sides = (partial(ratios.seconds_each, step, 2) for step in steps)
        times = ratios.in_turn(*sides, rounds=15)
        rows.append(Ratio(f"FSDP2 step, {name}", "CPU with Gloo", "s", *times))
    return rows


def main() -> None:
    ratios.print_table("Two ranks", ranks.run(_compare, ranks=2))


if __name__ == "__main__":
    main()
