"""Graph capture, which the built-in NPU lacks.

What programs call whether or not they go on to capture works; what would capture raises.
"""

from collections.abc import Callable, Iterable
from typing import Any, NoReturn, TypeVar

from torch_npu_go._compat import compile_time_constant

from ._memory_pools import new_pool_id
from ._unsupported import refuse

_Handler = TypeVar("_Handler", bound=type)

_handlers: dict[str, type] = {}


@compile_time_constant
def is_current_stream_capturing() -> bool:
    """Always false, because no capture can begin."""
    return False


def graph_pool_handle() -> tuple[int, int]:
    """A new token for a pool of memory that graphs would share."""
    return new_pool_id()


class NpuGraphOpHandler:
    """The base of classes that tell a captured graph how to update one op's arguments."""


def register_npu_graph_handler(op_names: str | Iterable[str]) -> Callable[[_Handler], _Handler]:
    """Register a handler class for some ops, as libraries do when they are imported."""

    def register(handler: _Handler) -> _Handler:
        names = [op_names] if isinstance(op_names, str) else op_names
        _handlers.update(dict.fromkeys(names, handler))
        return handler

    return register


class NPUGraph:
    def __init__(self) -> None:
        refuse("torch.npu.NPUGraph")


class graph:
    def __init__(
        self,
        npu_graph: NPUGraph,
        pool: Any = None,
        stream: Any = None,
        auto_dispatch_capture: bool = False,
        capture_error_mode: str = "global",
    ) -> None:
        refuse("torch.npu.graph")


def make_graphed_callables(
    callables: Any,
    sample_args: Any,
    num_warmup_iters: int = 3,
    allow_unused_input: bool = False,
    pool: Any = None,
) -> NoReturn:
    refuse("torch.npu.make_graphed_callables")


def graph_task_group_begin(stream: Any) -> NoReturn:
    refuse("torch.npu.graph_task_group_begin")


def graph_task_group_end(stream: Any) -> NoReturn:
    refuse("torch.npu.graph_task_group_end")


def graph_task_update_begin(stream: Any, handle: Any) -> NoReturn:
    refuse("torch.npu.graph_task_update_begin")


def graph_task_update_end(stream: Any) -> NoReturn:
    refuse("torch.npu.graph_task_update_end")


def super_kernel_scope_begin(scope_name: str | None = None) -> NoReturn:
    refuse("torch.npu.super_kernel_scope_begin")


def super_kernel_scope_end(scope_name: str | None = None) -> NoReturn:
    refuse("torch.npu.super_kernel_scope_end")
