"""What c10d does only for the backends that it ships."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.distributed as dist

from torch_npu._C._distributed_c10d import ProcessGroupHCCL

from ..._slot import Slot


class _Lent:
    """An attribute of `Backend` that is ours on hccl backends, and as it was on the others."""

    def __init__(self, backend: type, name: str) -> None:
        self._name = name
        self._ours = vars(ProcessGroupHCCL)[name]
        self._original = vars(backend).get(name)

    def __get__(self, instance: object, owner: type) -> Any:
        found = self._ours if isinstance(instance, ProcessGroupHCCL) else self._original
        if found is None:
            raise AttributeError(f"{owner.__name__!r} object has no attribute {self._name!r}")
        return found.__get__(instance, owner)


@contextlib.contextmanager
def lend_methods(backend: Slot) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for name in vars(ProcessGroupHCCL):
            if not name.startswith("__") and name != "Options":
                undo.enter_context(Slot(backend.get(), name).holding(_Lent(backend.get(), name)))
        yield


def mend_default_backend(original: Callable[..., Any]) -> Callable[..., Any]:
    def new_group(*arguments: Any, **keywords: Any) -> Any:
        group, store = original(*arguments, **keywords)
        config = dist.distributed_c10d._world.pg_backend_config.get(group, "")
        if "npu:hccl" in config and f":{group._get_backend_name()}" not in config:
            group._set_default_backend(dist.ProcessGroup.BackendType.CUSTOM)
        return group, store

    return new_group


def all_gather_base_backward(original: Callable[..., Any]) -> Callable[..., Any]:
    def backward(context: Any, grad: torch.Tensor) -> Any:
        if grad.device.type != "npu":
            return original(context, grad)
        share = grad.new_empty(len(grad) // dist.get_world_size(context.group), *grad.shape[1:])
        dist.reduce_scatter(share, list(grad.split(len(share))), group=context.group)
        return None, share, None

    return backward


class UnrecordedBackends(set[str]):
    """Those that get no flight recorder: torch's own, and hccl unless the user asks for one."""

    def __contains__(self, backend: object) -> bool:
        if backend != "hccl":
            return super().__contains__(backend)
        return not any(map(os.getenv, ("TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE")))


def run_signal_handlers_first(original: Callable[..., None]) -> Callable[..., None]:
    """Ctrl-C ends another thread's wait in a DistBackendError, which reaches the main thread while
    the signal is still pending there. Making the error in Python code runs the handler first."""
    return lambda self, *arguments: original(self, *arguments)
