"""Helpers for tests that need several devices or ranks."""

import contextlib
import functools
import os
import unittest
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from .. import npu

_Test = Callable[..., Any]


class TestSkip(NamedTuple):
    exit_code: int
    message: str


TEST_SKIPS = {
    "multi-npu": TestSkip(75, "Multi-NPU condition not satisfied"),
    **{f"multi-npu-{n}": TestSkip(75, f"Need at least {n} ASCEND devices") for n in range(1, 9)},
    "hccl": TestSkip(76, "c10d not compiled with HCCL support"),
    "known_issues": TestSkip(77, "Test skipped due to known issues"),
}


def skipIfUnsupportMultiNPU(npu_number_needed: int) -> Callable[[_Test], _Test]:
    """Skip a test if, when it runs, too few devices are visible."""

    def decorate(test: _Test) -> _Test:
        @functools.wraps(test)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            if npu.device_count() < max(npu_number_needed, 1):
                raise unittest.SkipTest(f"Multi-NPU {npu_number_needed} condition not satisfied")
            return test(*args, **kwargs)

        return guarded

    return decorate


def init_pg(
    backend: str = "hccl", world_size: int = 1, rank: int = 0, file_name: str = "file://"
) -> None:
    """Join a group through a file, on the device of this rank."""
    if backend not in ("hccl", "gloo"):
        raise RuntimeError(f"Backend {backend} not supported!")
    if backend == "hccl":
        if npu.device_count() < world_size:
            raise RuntimeError(f"Need at least {world_size} ASCEND devices")
        npu.set_device(rank)
    dist.init_process_group(backend, f"file://{file_name}", world_size=world_size, rank=rank)


def with_comms(func: _Test) -> _Test:
    """Run a method of a multi-process test case in a group: hccl if there are devices enough."""
    if func is None:
        raise RuntimeError("Test function is None.")

    @functools.wraps(func)
    def in_group(self: Any, *args: Any, **kwargs: Any) -> None:
        backend = "hccl" if npu.device_count() >= self.world_size else "gloo"
        init_pg(backend, self.world_size, self.rank, self.file_name)
        npu.manual_seed(0)
        func(self, *args, **kwargs)
        self.destroy_pg()

    return in_group


@contextlib.contextmanager
def _dynamo_dist_per_rank_init(rank: int, world_size: int, init_pg_: bool = True) -> Iterator[None]:
    npu.set_device(rank)
    os.environ.update(MASTER_ADDR="localhost", MASTER_PORT="6789")
    with contextlib.ExitStack() as cleanup:
        if init_pg_:
            dist.init_process_group("hccl", rank=rank, world_size=world_size)
            cleanup.callback(dist.destroy_process_group)
        _reset_dynamo()
        cleanup.callback(_reset_dynamo)
        yield


def _reset_dynamo() -> None:
    torch.compiler.reset()
    torch._dynamo.utils.counters.clear()
