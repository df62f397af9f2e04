"""The built-in device beside the CPU that it runs on."""

from collections.abc import Callable, Iterator
from functools import partial

import torch

import torch_npu_go  # noqa: F401

from . import ratios, workload
from .ratios import Ratio


def _timed(
    subject: str,
    peer: str,
    ours: Callable[[], object],
    theirs: Callable[[], object],
    repeats: int,
    rounds: int = 15,
) -> Ratio:
    sides = (partial(ratios.seconds_each, action, repeats) for action in (ours, theirs))
    return Ratio(subject, peer, "s", *ratios.in_turn(*sides, rounds=rounds))


def _step(
    shape: workload.Shape, device: str, autocast: torch.dtype | None = None
) -> Callable[[], None]:
    return workload.training_step(workload.build(shape, device), shape, device, autocast)


def _hold_and_free(count: int) -> None:
    held = [torch.empty(1 + index % 300, device="npu") for index in range(count)]
    del held[::2], held


def measure() -> Iterator[Ratio]:
    x, y = torch.ones(8, device="npu"), torch.ones(8)
    yield _timed("`x + x` on 8 floats", "CPU", lambda: x + x, lambda: y + y, 2000, rounds=50)
    for name, shape, repeats in (("tiny", workload.TINY, 10), ("mid-sized", workload.MID, 1)):
        steps = _step(shape, "npu"), _step(shape, "cpu")
        yield _timed(f"training step, {name}", "CPU", *steps, repeats)
    for dtype in (torch.float16, torch.bfloat16):
        steps = _step(workload.MID, "npu", dtype), _step(workload.MID, "npu")
        yield _timed(f"mid-sized step, autocast to {dtype}", "npu, float32", *steps, 1, rounds=7)
    many, few = partial(_hold_and_free, 100_000), partial(_hold_and_free, 10_000)
    yield _timed("100,000 live tensors", "10,000", many, few, 1, rounds=5)


def main() -> None:
    ratios.print_table("Device", measure())


if __name__ == "__main__":
    main()
