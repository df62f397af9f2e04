"""What takes a process of its own to measure: start-up, resident memory and strict mode."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from . import ratios
from .ratios import Ratio

_PEAK_MIB = "resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024"
_TRAIN = """
from bench import ratios, workload
step = workload.training_step(workload.build(workload.MID, {0!r}), workload.MID, {0!r})
seconds = min(ratios.seconds_each(step, 1) for _ in range(6))
"""


def _run(program: str, **environment: str) -> tuple[float, float]:
    """Return the `seconds` that a program sets, and its peak resident memory in MiB."""
    source = f"import resource, time\n{program}\nprint(seconds, {_PEAK_MIB})"
    result = subprocess.run(
        [sys.executable, "-c", source],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=600,
    )
    if result.returncode != 0:
        raise SystemExit(f"A measurement failed:\n{result.stderr}")
    seconds, mebibytes = map(float, result.stdout.split())
    return seconds, mebibytes


def _timing(statement: str) -> str:
    return f"began = time.perf_counter(); {statement}; seconds = time.perf_counter() - began"


def measure() -> Iterator[Ratio]:
    ours, plain = _timing("import torch, torch_npu_go"), _timing("import torch")
    runs = [(*_run(ours), *_run(plain)) for _ in range(8)][1:]
    our_time, our_memory, plain_time, plain_memory = zip(*runs, strict=True)
    yield Ratio("`import torch_npu_go`, time", "`import torch`", "s", our_time, plain_time)
    yield Ratio("`import torch_npu_go`, memory", "`import torch`", "MiB", our_memory, plain_memory)

    on_npu, on_cpu = "import torch_npu_go" + _TRAIN.format("npu"), _TRAIN.format("cpu")
    runs = [
        (*_run(on_npu, TORCH_NPU_GO_STRICT="1"), *_run(on_npu), *_run(on_cpu)) for _ in range(3)
    ]
    strict_time, _, npu_time, npu_memory, _, cpu_memory = zip(*runs, strict=True)
    yield Ratio("mid-sized step, strict mode", "default mode", "s", strict_time, npu_time)
    yield Ratio("peak resident memory in training", "CPU", "MiB", npu_memory, cpu_memory)


def main() -> None:
    ratios.print_table("Process", measure())
    with tempfile.TemporaryDirectory() as cold:
        seconds, _ = _run(_timing("import torch_npu_go"), XDG_CACHE_HOME=cold)
    print(f"\nThe first import, which compiles the adapter, took {seconds:.0f} s.")


if __name__ == "__main__":
    main()
