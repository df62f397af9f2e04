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
    shape: workload.Shape,
    device: str,
    autocast: torch.dtype | None = None,
    foreach: bool | None = None,
) -> Callable[[], None]:
    return workload.training_step(workload.build(shape, device), shape, device, autocast, foreach)


def measure() -> Iterator[Ratio]:
    x, y = torch.ones(8, device="npu"), torch.ones(8)
    yield _timed("`x + x` on 8 floats", "CPU", lambda: x + x, lambda: y + y, 2000, rounds=50)
    for name, shape, repeats in (("tiny", workload.TINY, 10), ("mid-sized", workload.MID, 1)):
        steps = _step(shape, "npu"), _step(shape, "cpu")
        yield _timed(f"training step, {name}", "CPU", *steps, repeats, rounds=30)
    # Left to itself, AdamW takes its foreach path on an npu and a slower Python loop on the CPU.
    steps = _step(workload.TINY, "npu", foreach=True), _step(workload.TINY, "cpu", foreach=True)
    yield _timed("training step, tiny, `foreach=True` on both", "CPU", *steps, 10, rounds=30)
    for dtype in (torch.float16, torch.bfloat16):
        steps = _step(workload.MID, "npu", dtype), _step(workload.MID, "npu")
        yield _timed(f"mid-sized step, autocast to {dtype}", "npu, float32", *steps, 1, rounds=7)


def main() -> None:
    torch.set_num_threads(1)
    ratios.print_table("Device", measure())


if __name__ == "__main__":
    main()
