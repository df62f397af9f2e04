"""Lets a workaround finish once its collective has, without making the caller wait."""

import datetime
import threading
import time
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
_some_failed = threading.Event()
_TAKES_NO_TIMEOUT = "FutureWrappingWork::wait()"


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


def waiting(original: Callable[..., bool]) -> Callable[..., bool]:
    def wait(self: Any, *args: Any, **kwargs: Any) -> bool:
        try:
            ended = original(self, *args, **kwargs)
        except RuntimeError as error:
            if _TAKES_NO_TIMEOUT not in str(error):
                raise
            _poll(self, *args, **kwargs)
            ended = original(self)
        if _some_failed.is_set():
            _raise_failure_of(self)
        return ended

    return wait


def _poll(work: Any, timeout: datetime.timedelta) -> None:
    deadline = time.monotonic() + timeout.total_seconds()
    while not work.is_completed():
        if time.monotonic() > deadline:
            raise torch.distributed.DistBackendError(f"An hccl call timed out after {timeout}")
        time.sleep(0.001)


def _raise_failure_of(work: Any) -> None:
    try:
        future = work.get_future()
    except RuntimeError:  # it has none, so it is not ours
        return
    if future is not None and future.done():
        future.value()


def is_in_block(group: Any) -> bool:
    return group in _blocks.open


def follow(
    group: Any, work: Any, finish: Callable[[], None], results: list[torch.Tensor], is_async: bool
) -> Any:
    """A work that ends after this one and `finish`."""
    if is_in_block(group):
        _blocks.open[group].append(_Finish(finish, results))
        return work
    return (_followed if is_async else _finished)(work, [_Finish(finish, results)])


def _finished(work: Any, finishes: list[_Finish]) -> Any:
    if work is not None:  # or else it is on the current stream
        work.wait()
    _run(finishes)
    return work


def _followed(work: Any, finishes: list[_Finish]) -> Any:
    future = None if work is None else work.get_future()
    # On a card a future is done at once, and orders its callback only through the tensors in its
    # value. That of a coalescing block has none.
    if future is None or (future.done() and not future.value()):
        return _finished(work, finishes)

    def finish_all(ended: Any) -> list[torch.Tensor]:
        try:
            ended.value()
            _run(finishes)
        except BaseException:
            _some_failed.set()
            raise
        return [result for finish in finishes for result in finish.results]

    followed = future.then(finish_all)
    if followed.done():
        followed.value()  # a wait from C++ would not raise its failure
    return torch._C._distributed_c10d._create_work_from_future(followed)


def _run(finishes: list[_Finish]) -> None:
    # This may be another thread, and only this mode may write to any tensor.
    with torch.inference_mode():
        for finish in finishes:
            finish.run()
