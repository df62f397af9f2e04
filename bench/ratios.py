"""Measures two things in turn, so that a change in the machine's load hits both."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple


class Ratio(NamedTuple):
    """Our cost over the peer's, round by round: below 1 is in our favour."""

    subject: str
    peer: str
    unit: str
    ours: Sequence[float]
    theirs: Sequence[float]

    def quartiles(self) -> list[float]:
        ratios = [a / b for a, b in zip(self.ours, self.theirs, strict=True)]
        return statistics.quantiles(ratios, n=4, method="inclusive")


def seconds_each(action: Callable[[], object], repeats: int) -> float:
    began = time.perf_counter()
    for _ in range(repeats):
        action()
    return (time.perf_counter() - began) / repeats


def in_turn(
    ours: Callable[[], float], theirs: Callable[[], float], rounds: int
) -> tuple[list[float], list[float]]:
    """Return each side's measurements, after one round to warm up."""
    pairs = [(ours(), theirs()) for _ in range(rounds + 1)][1:]
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


def print_table(title: str, rows: Iterable[Ratio]) -> None:
    print(f"\n| {title} | Peer | Ours | Peer's | Ratio (quartiles) |\n|---|---|--:|--:|--:|")
    for ratio in rows:
        _print_row(ratio)


def _print_row(ratio: Ratio) -> None:
    low, middle, high = ratio.quartiles()
    ours, theirs = (_amount(side, ratio.unit) for side in (ratio.ours, ratio.theirs))
    spread = f"{middle:.2f} ({low:.2f} to {high:.2f})"
    print(f"| {ratio.subject} | {ratio.peer} | {ours} | {theirs} | {spread} |", flush=True)


def _amount(values: Sequence[float], unit: str) -> str:
    value = statistics.median(values)
    if unit == "s" and value < 1:
        value, unit = (value * 1e3, "ms") if value >= 1e-3 else (value * 1e6, "µs")
    return f"{value:.3g} {unit}" if value < 1000 else f"{value:.0f} {unit}"
