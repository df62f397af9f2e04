"""What the workarounds cost a job that needs none."""

import time
from collections.abc import Callable, Iterator

import torch

from torch_npu_go import patches

from . import ratios, workload
from .ratios import Ratio


def _against_none(subject: str, action: Callable[[], object], repeats: int) -> Ratio:
    def once() -> float:
        # The difference is far smaller than what another tenant adds to the time on the clock.
        began = time.process_time()
        for _ in range(repeats):
            action()
        return (time.process_time() - began) / repeats

    def measure(switch: Callable[[str], None]) -> float:
        switch("workarounds")
        return min(once() for _ in range(3))

    sides = ratios.in_turn(lambda: measure(patches.apply), lambda: measure(patches.revert), 7)
    return Ratio(subject, "workarounds off", "s", *sides)


def measure() -> Iterator[Ratio]:
    x = torch.ones(2, device="npu")
    mid, tiny = (
        workload.training_step(workload.build(shape, "npu"), shape, "npu")
        for shape in (workload.MID, workload.TINY)
    )
    yield _against_none("mid-sized step", mid, 1)
    yield _against_none("tiny step", tiny, 3)
    yield _against_none("`x + x`", lambda: x + x, 2000)
    double = torch.ones(2, dtype=torch.float64, device="npu")
    since = "once the card has had a float64 tensor"
    yield _against_none(f"mid-sized step, {since}", mid, 1)
    yield _against_none(f"tiny step, {since}", tiny, 3)
    yield _against_none(f"`x.tanh()` in float32, {since}", x.tanh, 2000)
    del double


def main() -> None:
    ratios.print_table("Workarounds", measure())


if __name__ == "__main__":
    main()
