"""Counts the floating-point operations of matrix products, convolutions and attention."""

from torch.utils.flop_counter import FlopCounterMode


class FlopsCounter:
    """Counts on the calling thread, and in its backward passes, from `start` to `stop`."""

    def __init__(self) -> None:
        self._counter: FlopCounterMode | None = None
        self._skipped = 0
        self._paused_at: int | None = None

    def start(self) -> None:
        if self._counter is None:
            self._counter = FlopCounterMode(display=False).__enter__()

    def stop(self) -> None:
        """Stop, and set the counts to zero."""
        if self._counter is not None:
            self._counter.__exit__(None, None, None)
        self._counter, self._skipped, self._paused_at = None, 0, None

    def pause(self) -> None:
        if self._paused_at is None:
            self._paused_at = self._total()

    def resume(self) -> None:
        if self._paused_at is not None:
            self._skipped += self._total() - self._paused_at
            self._paused_at = None

    def get_flops(self) -> list[int]:
        """The count without the paused stretches, and the count with them."""
        until = self._total() if self._paused_at is None else self._paused_at
        return [until - self._skipped, self._total()]

    def _total(self) -> int:
        return 0 if self._counter is None else self._counter.get_total_flops()
