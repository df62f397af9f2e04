"""Times collectives on hccl beside Gloo and beside one plain copy: `python -m bench.collectives`.

The contestants take turns within one set of processes, so that a change in the machine's load hits
them alike. Each ratio is the median over the turns, with the quartiles in brackets.
"""

import argparse
import ctypes
import importlib.util
import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
import torch.distributed as dist

from . import plot, ranks, ratios

KIB, MIB = 1 << 10, 1 << 20
TURN_SECONDS = 0.02


class Case(NamedTuple):
    op: str
    dtype: str
    size: int  # bytes, of the larger of the input and the output


class Job(NamedTuple):
    ranks: int
    hosts: int
    cases: list[Case]


def jobs() -> dict[str, list[Job]]:
    others = [
        Case(op, dtype, size)
        for op in ("all_gather", "reduce_scatter", "broadcast", "all_to_all")
        for dtype in ("float32", "bfloat16")
        for size in (64 * KIB, MIB, 16 * MIB)
    ]
    sizes = (8, KIB, 64 * KIB, MIB, 16 * MIB, 128 * MIB)
    all_reduces = [Case("all_reduce", "float32", size) for size in sizes]
    return {
        "all_reduce": [Job(2, 1, all_reduces)],
        "others": [Job(count, 1, others) for count in (2, 4, 8)],
        "hosts": [Job(4, 2, all_reduces[3:])],
    }


def collective(case: Case, device: str, group: dist.ProcessGroup) -> Callable[[], object]:
    dtype = getattr(torch, case.dtype)
    whole = torch.zeros(case.size // dtype.itemsize, dtype=dtype, device=device)
    if case.op == "all_reduce":
        return lambda: dist.all_reduce(whole, group=group)
    if case.op == "broadcast":
        return lambda: dist.broadcast(whole, 0, group=group)
    if case.op == "all_to_all":
        other = torch.zeros_like(whole)
        return lambda: dist.all_to_all_single(other, whole, group=group)
    part = whole.new_zeros(len(whole) // group.size())
    if case.op == "all_gather":
        gather = getattr(dist, "all_gather_single", dist.all_gather_into_tensor)
        return lambda: gather(whole, part, group=group)
    scatter = getattr(dist, "reduce_scatter_single", dist.reduce_scatter_tensor)
    return lambda: scatter(part, whole, group=group)


def plain_copy(size: int) -> Callable[[], object]:
    """memcpy, between buffers with the same huge pages as the collective's."""
    source, target = (torch.zeros(size, dtype=torch.uint8, device="npu") for _ in range(2))
    return lambda: ctypes.memmove(target.data_ptr(), source.data_ptr(), size)


def seconds_per_call(function: Callable[[], object], calls: int) -> float:
    """The slowest rank's time, which every rank returns."""
    function()  # refills the caches after the previous contestant
    dist.barrier()
    seconds = torch.tensor([ratios.seconds_each(function, calls)], device="npu")
    dist.all_reduce(seconds, dist.ReduceOp.MAX)
    return seconds.item()


def take_turns(cases: list[Case], turns: int) -> list[list[dict[str, float]]]:
    ours, gloo = dist.new_group(), dist.new_group(backend="gloo")
    results = []
    for case in cases:
        contestants = {
            "hccl": collective(case, "npu", ours),
            "Gloo": collective(case, "cpu", gloo),
            "one copy": plain_copy(case.size),
        }
        calls = {
            n: math.ceil(TURN_SECONDS / seconds_per_call(f, 1)) for n, f in contestants.items()
        }
        results.append(
            [
                {n: seconds_per_call(f, calls[n]) for n, f in contestants.items()}
                for _ in range(turns)
            ]
        )
    return results


def measure(job: Job, turns: int) -> Iterator[tuple[Case, list[dict[str, float]]]]:
    """Each case, with every turn's seconds per call for each contestant."""
    results = ranks.run(partial(take_turns, job.cases, turns), job.ranks, job.hosts)
    return zip(job.cases, results, strict=True)


def ratio(turns: list[dict[str, float]], above: str, below: str) -> str:
    return ratios.spread(*([turn[name] for turn in turns] for name in (above, below)))


def size_text(size: int) -> str:
    if size >= MIB:
        return f"{size // MIB} MiB"
    return f"{size // KIB} KiB" if size >= KIB else f"{size} B"


def report(job: Job, turns: int) -> dict[str, list[float]]:
    """Print a table, and return each contestant's median seconds for each case."""
    title = f"{job.ranks} ranks on {job.hosts} host{'s' * (job.hosts > 1)}"
    print(f"\n| {title} | hccl µs | Gloo µs | Times faster than Gloo | Times one copy |")
    print("|---|--:|--:|--:|--:|")
    medians = defaultdict(list)
    for case, times in measure(job, turns):
        for name in times[0]:
            medians[name].append(statistics.median(turn[name] for turn in times))
        subject = f"{case.op}, {case.dtype}, {size_text(case.size)}"
        micros = (f"{medians[name][-1] * 1e6:,.0f}" for name in ("hccl", "Gloo"))
        spreads = ratio(times, "Gloo", "hccl"), ratio(times, "hccl", "one copy")
        print("|", " | ".join((subject, *micros, *spreads)), "|", flush=True)
    return medians


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(jobs()), action="append", help="a part to run")
    parser.add_argument("--turns", type=int, default=15, help="turns for each contestant")
    parser.add_argument("--plot", type=Path, help="draw allreduce here; needs matplotlib")
    options = parser.parse_args()
    if options.turns < 3:
        parser.error("--turns must be at least 3, to show a spread")
    if options.plot and importlib.util.find_spec("matplotlib") is None:
        parser.error("--plot needs matplotlib: pip install matplotlib")
    for part in options.only or jobs():
        for job in jobs()[part]:
            medians = report(job, options.turns)
            if options.plot and part == "all_reduce":
                plot.draw([case.size for case in job.cases], medians, options.plot)


if __name__ == "__main__":
    main()
