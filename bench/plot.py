"""Draws allreduce's time against its size."""

from collections.abc import Mapping, Sequence
from pathlib import Path


def draw(sizes: Sequence[int], seconds: Mapping[str, Sequence[float]], path: Path) -> None:
    from matplotlib.figure import Figure  # only a plot needs it

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, times in seconds.items():
        axes.loglog(sizes, [time * 1e6 for time in times], marker="o", label=name)
    axes.set(title="float32 allreduce on two ranks", xlabel="bytes", ylabel="µs a call")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path)
