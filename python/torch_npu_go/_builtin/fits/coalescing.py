"""Ends a coalescing block whose body raises.

torch leaves it open, in its own books and in the backend. Later calls on the group would be added
to it, and return without being made.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch.distributed as dist


def coalescing_manager(original: Callable[..., Any]) -> Callable[..., Any]:
    @contextlib.contextmanager
    def manager(group: Any = None, *arguments: Any, **options: Any) -> Iterator[Any]:
        target = group or dist.distributed_c10d._get_default_group()
        open_blocks = dist.distributed_c10d._world.pg_coalesce_state
        is_outermost = target not in open_blocks
        try:
            with original(group, *arguments, **options) as block:
                yield block
        except BaseException:
            if is_outermost:
                open_blocks.pop(target, None)
                _drop_hccl_block(target)
            raise

    return manager


def _drop_hccl_block(group: Any) -> None:
    for device in getattr(group, "_device_types", ()):
        if device.type == "npu" and (backend := group._get_backend(device)).name() == "hccl":
            backend._drop_block()
