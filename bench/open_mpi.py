"""Allreduce on two ranks, through torch.distributed, beside Open MPI called from C."""

import os
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import collectives, ratios
from .ratios import Ratio

_SIZES = [collectives.MIB * count for count in (1, 16, 128)]


def _ours() -> list[float]:
    job = collectives.Job(2, 1, [collectives.Case("all_reduce", "float32", n) for n in _SIZES])
    results = collectives.measure(job, turns=3)
    return [statistics.median(turn["hccl"] for turn in turns) for _, turns in results]


def _theirs(program: Path) -> list[float]:
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,sm"]
    command = [*launcher, "--mca", "pml", "ob1", "-n", "2", str(program), *map(str, _SIZES)]
    return [float(line) for line in subprocess.check_output(command, timeout=120).split()]


def measure() -> Iterator[Ratio]:
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "allreduce"), Path(__file__).with_name("mpi_allreduce.c")
        compiler = {**os.environ, "OMPI_CC": "cc"}
        subprocess.run(["mpicc", "-O2", source, "-o", program], env=compiler, check=True)
        rounds = [(_ours(), _theirs(program)) for _ in range(5)]
    for index, size in enumerate(_SIZES):
        ours, theirs = ([pair[side][index] for pair in rounds] for side in (0, 1))
        yield Ratio(f"all_reduce, {collectives.size_text(size)}", "Open MPI", "s", ours, theirs)


def main() -> None:
    if shutil.which("mpicc") is None:
        print("\nOpen MPI is left out: there is no mpicc on PATH.")
        return
    ratios.print_table("Two ranks", measure())


if __name__ == "__main__":
    main()
