"""Lets a workaround finish once its collective has, without making the caller wait."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import torch


class _Finish(NamedTuple):
    run: Callable[[], None]
    # A future orders a waiting stream after those that wrote the tensors in its value.
    results: list[torch.Tensor]


class _Blocks(threading.local):
    """What is left to do at the end of each group's coalescing block, while it has one open."""

    def __init__(self) -> None:
        self.open: dict[Any, list[_Finish]] = {}


_blocks = _Blocks()


def start_coalescing(original: Callable[..., None]) -> Callable[..., None]:
    def start(self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        _blocks.open[self] = []

    return start


def end_coalescing(original: Callable[..., Any]) -> Callable[..., Any]:
    def end(self: Any, *args: Any, **kwargs: Any) -> Any:
        finishes = _blocks.open.pop(self, [])
        work = original(self, *args, **kwargs)
        return _followed(work, finishes) if finishes else work

    return end


def is_in_block(group: Any) -> bool:
    return group in _blocks.open


def follow(group: Any, work: Any, finish: Callable[[], None], results: list[torch.Tensor]) -> Any:
    """A work that ends after this one and `finish`, and whose future holds the results."""
    if is_in_block(group):
        _blocks.open[group].append(_Finish(finish, results))
        return work
    return _followed(work, [_Finish(finish, results)])


def _followed(work: Any, finishes: list[_Finish]) -> Any:
    def finish_all(ended: Any = None) -> list[torch.Tensor]:
        if ended is not None:
            ended.value()  # raises if it failed
        # This may be another thread, and only this mode may write to any tensor.
        with torch.inference_mode():
            for finish in finishes:
                finish.run()
        return [result for finish in finishes for result in finish.results]

    if work is None:  # it is on the current stream
        finish_all()
        return None
    return torch._C._distributed_c10d._create_work_from_future(work.get_future().then(finish_all))
