"""Private pools of device memory."""

import contextlib
import itertools
import weakref
from typing import Any

from _torch_npu_go import core

from ._memory_snapshot import memory_snapshot
from ._memory_stats import started_index
from ._runtime import is_initialized
from ._unsupported import refuse

_pool_numbers = itertools.count(1)


def new_pool_id() -> tuple[int, int]:
    """An id that no other pool has, whether a MemPool or one that graphs share."""
    return 0, next(_pool_numbers)


class NPUPluggableAllocator:
    """Unsupported: an allocator in a shared library."""

    def __init__(self, path_to_so_file: str, alloc_fn_name: str, free_fn_name: str) -> None:
        refuse("torch.npu.NPUPluggableAllocator")


def change_current_allocator(allocator: NPUPluggableAllocator) -> None:
    """Unsupported: replaces the caching allocator."""
    refuse("torch.npu.change_current_allocator")


def _close(number: int) -> None:
    if is_initialized():
        core.call("memory_close_pool", pool=number)


class MemPool:
    """Segments that serve only allocations under `use_mem_pool`, and are kept while it lives.

    With use_on_oom, other allocations may borrow its idle blocks before they fail.
    """

    def __init__(
        self, allocator: object = None, use_on_oom: bool = False, no_split: bool = False
    ) -> None:
        if allocator is not None:
            refuse("torch.npu.NPUPluggableAllocator")
        _, self._number = new_pool_id()
        self._options = {"use_on_oom": bool(use_on_oom), "no_split": bool(no_split)}
        self._users: list[None] = []  # appending and popping are atomic
        weakref.finalize(self, _close, self._number).atexit = False

    @property
    def id(self) -> tuple[int, int]:
        """What a snapshot gives as the "segment_pool_id" of this pool's segments."""
        return 0, self._number

    def use_count(self) -> int:
        """One, and one more for each `use_mem_pool` that is in force."""
        return 1 + len(self._users)

    def snapshot(self) -> list[dict[str, Any]]:
        """This pool's part of `memory_snapshot`."""
        return memory_snapshot(self.id)


class use_mem_pool(contextlib.ContextDecorator):
    """Sends this thread's allocations on a device to pool, within a `with` block."""

    def __init__(self, pool: MemPool, device: Any = None) -> None:
        if not isinstance(pool, MemPool):
            raise TypeError(f"expected a torch.npu.MemPool, but got {type(pool).__name__}")
        self._args = pool, device

    def __enter__(self) -> None:
        pool, device = self._args
        self._index = started_index(device)
        core.call("memory_enter_pool", device=self._index, pool=pool._number, **pool._options)
        pool._users.append(None)

    def __exit__(self, *exception: object) -> None:
        self._args[0]._users.pop()
        core.call("memory_leave_pool", device=self._index)

    # Under the CUDA mapping dynamo compares every method that it traces with this one.
    def _recreate_cm(self) -> "use_mem_pool":
        return use_mem_pool(*self._args)
