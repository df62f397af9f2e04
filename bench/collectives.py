"""Times collectives on hccl beside Gloo and beside one plain copy: `python -m bench.collectives`.

The contestants take turns within one set of processes, so that a change in the machine's load hits
them alike. Each ratio is the median over the turns, with the quartiles in brackets.
"""

import argparse
import ctypes
import json
import math
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch.multiprocessing.spawn import start_processes

import torch_npu_go  # noqa: F401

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
        "others": [Job(ranks, 1, others) for ranks in (2, 4, 8)],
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
    start = time.perf_counter()
    for _ in range(calls):
        function()
    seconds = torch.tensor([(time.perf_counter() - start) / calls], device="npu")
    dist.all_reduce(seconds, dist.ReduceOp.MAX)
    return seconds.item()


def rank_main(rank: int, job: Job, turns: int, folder: Path) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    os.environ["GROUP_RANK"] = str(rank * job.hosts // job.ranks)  # as torchrun numbers its hosts
    torch.set_num_threads(1)
    torch.accelerator.set_device_index(rank)
    store, device = (folder / "store").as_uri(), torch.device("npu", rank)
    dist.init_process_group("hccl", store, world_size=job.ranks, rank=rank, device_id=device)
    ours, gloo = dist.new_group(), dist.new_group(backend="gloo")
    results = []
    for case in job.cases:
        contestants = {
            "hccl": collective(case, "npu", ours),
            "gloo": collective(case, "cpu", gloo),
            "copy": plain_copy(case.size),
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
    if rank == 0:
        (folder / "results").write_text(json.dumps(results))
    dist.destroy_process_group()


def measure(job: Job, turns: int) -> Iterator[tuple[Case, list[dict[str, float]]]]:
    """Each case, with every turn's seconds per call for "hccl", "gloo" and "copy"."""
    multiprocessing.get_context("forkserver").set_forkserver_preload(["torch_npu_go"])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        start_processes(rank_main, (job, turns, folder), job.ranks, start_method="forkserver")
        return zip(job.cases, json.loads((folder / "results").read_text()), strict=True)


def ratio(turns: list[dict[str, float]], above: str, below: str) -> str:
    low, middle, high = statistics.quantiles(turn[above] / turn[below] for turn in turns)
    return f"{middle:.2f} [{low:.2f}, {high:.2f}]"


def size_text(size: int) -> str:
    if size >= MIB:
        return f"{size // MIB} MiB"
    return f"{size // KIB} KiB" if size >= KIB else f"{size} B"


def report(job: Job, turns: int) -> None:
    row = "{:<15}{:<9}{:>8}{:>11}{:>11}{:>11}{:>26}{:>24}".format
    print(f"\n{job.ranks} ranks on {job.hosts} host{'s' * (job.hosts > 1)}")
    print(
        row("", "", "", "hccl µs", "Gloo µs", "copy µs", "times faster than Gloo", "times one copy")
    )
    for case, times in measure(job, turns):
        medians = (statistics.median(turn[name] for turn in times) for name in times[0])
        micros = (f"{seconds * 1e6:,.1f}" for seconds in medians)
        ratios = ratio(times, "gloo", "hccl"), ratio(times, "hccl", "copy")
        print(row(case.op, case.dtype, size_text(case.size), *micros, *ratios), flush=True)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(jobs()), action="append", help="a part to run")
    parser.add_argument("--turns", type=int, default=7, help="turns for each contestant")
    options = parser.parse_args(arguments)
    if options.turns < 3:
        parser.error("--turns must be at least 3, to show a spread")
    for part in options.only or jobs():
        for job in jobs()[part]:
            report(job, options.turns)


if __name__ == "__main__":
    main()
