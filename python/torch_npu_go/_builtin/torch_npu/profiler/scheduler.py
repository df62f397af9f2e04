"""Which steps are profiled."""

import dataclasses
import warnings

from torch.profiler import ProfilerAction

from .._error_code import ErrCode, prof_error

__all__ = ["ProfilerAction", "Schedule"]


@dataclasses.dataclass
class Schedule:
    """Cycles of wait, warmup and active steps. As on a card, a bad count is reset and warns."""

    wait: int
    active: int
    warmup: int = 0
    repeat: int = 0
    skip_first: int = 0
    skip_first_wait: int = 0

    def __post_init__(self) -> None:
        for name in ("wait", "active", "warmup", "repeat", "skip_first"):
            count, least = getattr(self, name), 1 if name == "active" else 0
            if not isinstance(count, int) or count < least:
                warnings.warn(f"Invalid parameter {name}, reset it to {least}.", stacklevel=3)
                setattr(self, name, least)

    def __call__(self, step: int) -> ProfilerAction:
        if step < 0:
            raise ValueError(f"Invalid parameter step: {step} < 0." + prof_error(ErrCode.VALUE))
        elapsed = step - self.skip_first + (self.wait if self.skip_first_wait else 0)
        length = self.wait + self.warmup + self.active
        cycle, position = divmod(elapsed, length)
        if step < self.skip_first or 0 < self.repeat <= cycle or position < self.wait:
            return ProfilerAction.NONE
        if position < self.wait + self.warmup:
            return ProfilerAction.WARMUP
        return ProfilerAction.RECORD_AND_SAVE if position == length - 1 else ProfilerAction.RECORD
