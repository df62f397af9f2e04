"""What the CUDA mapping adds to calls that a training step makes often."""

from collections.abc import Callable, Iterator

import torch

from torch_npu_go import patches

from . import ratios
from .ratios import Ratio

_REPEATS = 300


def _against_unmapped(
    subject: str, peer: str, mapped: Callable[[], object], native: Callable[[], object]
) -> Ratio:
    def measure(switch: Callable[[str], None], action: Callable[[], object]) -> float:
        switch("cuda")
        return min(ratios.seconds_each(action, _REPEATS) for _ in range(10))

    sides = ratios.in_turn(
        lambda: measure(patches.apply, mapped), lambda: measure(patches.revert, native), rounds=30
    )
    return Ratio(subject, f"{peer}, mapping off", "s", *sides)


def _enter_autocast(device_type: str) -> None:
    with torch.autocast(device_type):
        pass


def measure() -> Iterator[Ratio]:
    x = torch.ones(2, device="npu")
    yield _against_unmapped(
        '`torch.empty(2, device="cuda")`',
        '`"npu"`',
        lambda: torch.empty(2, device="cuda"),
        lambda: torch.empty(2, device="npu"),
    )
    yield _against_unmapped(
        '`with torch.autocast("cuda")`',
        '`"npu"`',
        lambda: _enter_autocast("cuda"),
        lambda: _enter_autocast("npu"),
    )
    yield _against_unmapped("`x.is_cuda`", "the same", lambda: x.is_cuda, lambda: x.is_cuda)
    yield _against_unmapped(
        "`x.device.type`", "the same", lambda: x.device.type, lambda: x.device.type
    )


def main() -> None:
    ratios.print_table("CUDA mapping", measure())


if __name__ == "__main__":
    main()
