"""Ten times the work beside the work: a ratio near 10 means that the cost grows in step."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
import torch.distributed as dist

import torch_npu_go  # noqa: F401

from . import ranks, ratios, workload
from .ratios import Ratio


def _tenfold(things: str, count: int, work: Callable[[int], object]) -> Ratio:
    sides = (partial(ratios.seconds_each, partial(work, n), 1) for n in (10 * count, count))
    return Ratio(f"{10 * count:,} {things}", f"{count:,}", "s", *ratios.in_turn(*sides, rounds=7))


def _hold_tensors(device: str, count: int) -> None:
    held = [torch.empty(1 + index % 300, device=device) for index in range(count)]
    del held[::2], held


def _hold_groups(count: int) -> None:
    groups = [dist.new_group() for _ in range(count)]
    for group in groups:
        dist.all_reduce(torch.ones(1, device="npu"), group=group)
    for group in groups:
        dist.destroy_process_group(group)


def _shared_mebibytes_after(size: int) -> float:
    dist.all_reduce(torch.zeros(size // 4, device="npu"))
    return int(re.findall(r"RssShmem:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _on_two_ranks() -> list[Ratio]:
    small, large = ([_shared_mebibytes_after(n << 20) for _ in range(3)] for n in (1, 128))
    staging = Ratio("shared memory after 128 MiB calls", "1 MiB calls", "MiB", large, small)
    return [_tenfold("live groups", 20, _hold_groups), staging]


def measure() -> Iterator[Ratio]:
    yield from ranks.run(_on_two_ranks, ranks=2)
    for device in ("npu", "cpu"):
        yield _tenfold(f"live {device} tensors", 10_000, partial(_hold_tensors, device))
    step = workload.training_step(workload.build(workload.TINY, "npu"), workload.TINY, "npu")
    yield _tenfold("steps", 20, lambda count: [step() for _ in range(count)])


def main() -> None:
    ratios.print_table("Growth", measure())


if __name__ == "__main__":
    main()
