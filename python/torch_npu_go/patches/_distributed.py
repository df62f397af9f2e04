"""What c10d and DDP allow only to CUDA."""

import contextlib
import functools
import inspect
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch.distributed

from ._engine import callers
from ._engine.slots import Slot, load

_HOST = torch.device("cpu")

_GROUP_MAKERS = "torch.distributed", "torch_npu", "torch_npu_go"


def is_hccl_available() -> bool:
    return hasattr(torch.distributed.Backend, "HCCL")


def gloo_serves_the_npu(original: Callable[..., None]) -> Callable[..., None]:
    users = callers.users()

    def configure(self: Any, backend: Any) -> None:
        original(self, backend)
        served = self.device_backend_map
        wants_gloo = "gloo" in (served.get("cuda"), served.get("npu")) and _npu_says("is_available")
        if wants_gloo and users[callers.module_behind(*_GROUP_MAKERS)]:
            served.pop("cuda", None)
            served["npu"] = "hccl"

    return configure


def gloo_barrier_on_the_host(original: Callable[..., Any]) -> Callable[..., Any]:
    # Under this name, pybind11 knows it for no override of the method in a Python subclass.
    def barrier(self: Any, *args: Any, **kwargs: Any) -> Any:
        backend, _ = torch.distributed.distributed_c10d._world.pg_map.get(self, ("", None))
        options = args[0] if args else kwargs.get("opts")
        only_gloo = {pair.rpartition(":")[2] for pair in backend.split(",")} == {"gloo"}
        if only_gloo and hasattr(options, "device") and _HOST in self._device_types:
            options.device = _HOST  # type: ignore[union-attr]
        return original(self, *args, **kwargs)

    return barrier


def shut_down_nothing(_: object) -> Callable[[object], None]:
    return lambda pg: None


class _NcclConfig:
    """Keeps what is set, all of which only tunes NCCL."""

    # NCCL's mark for "not set".
    blocking = cga_cluster_size = min_ctas = max_ctas = split_share = -(2**31)
    net_name = None

    def __setattr__(self, name: str, value: object) -> None:
        warnings.warn(
            f"HCCL ignores NCCL's config.{name}. Its own settings are in hccl_config.", stacklevel=2
        )
        super().__setattr__(name, value)


@contextlib.contextmanager
def take_nccl_options(options: Slot) -> Iterator[None]:
    constructor = Slot(options.get(), "__init__")
    original = constructor.get()
    configs: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()

    def initialize(self: Any, is_high_priority_stream: bool = False) -> None:
        original(self)
        self.is_high_priority_stream = is_high_priority_stream

    config = property(
        lambda self: configs.setdefault(self, _NcclConfig()),
        lambda self, value: configs.update({self: value}),
    )
    with constructor.holding(initialize), Slot(options.get(), "config").holding(config):
        yield


def gather(original: Callable[..., Any]) -> Callable[..., Any]:
    def gather(
        tensor: torch.Tensor,
        gather_list: Any = None,
        dst: int | None = None,
        group: Any = None,
        async_op: bool = False,
        group_dst: int | None = None,
    ) -> Any:
        return original(tensor, gather_list, _root(group, dst, group_dst), group, async_op)

    return _showing_group_dst(gather, original)


def gather_object(original: Callable[..., None]) -> Callable[..., None]:
    def gather_object(
        obj: Any,
        object_gather_list: Any = None,
        dst: int | None = None,
        group: Any = None,
        group_dst: int | None = None,
        **newer: Any,
    ) -> None:
        original(obj, object_gather_list, _root(group, dst, group_dst), group, **newer)

    return _showing_group_dst(gather_object, original)


def _showing_group_dst(function: Callable[..., Any], original: Any) -> Callable[..., Any]:
    """A wrapper would otherwise show the signature of what it wraps."""
    if "group_dst" not in inspect.signature(original).parameters:
        function.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    return function


def _root(group: Any, dst: int | None, group_dst: int | None) -> int:
    """The global rank that either argument names."""
    if group_dst is None:
        return 0 if dst is None else dst
    if dst is not None:
        raise ValueError("Can't specify both group_rank and global_rank")
    if group is None or torch.distributed.get_rank(group) < 0:  # an outsider's call does nothing
        return group_dst
    return torch.distributed.get_global_rank(group, group_dst)


def allow_bf16_hooks(original: Callable[..., None]) -> Callable[..., None]:
    def check(self: object, hook: Any) -> None:
        # DDP knows these hooks by name. Under another, it still checks their signature.
        if getattr(hook, "__name__", "").startswith("bf16_compress_") and _npu_says(
            "is_bf16_supported"
        ):
            hook = functools.update_wrapper(functools.partial(hook), hook)
            hook.__name__ = "hook"
        original(self, hook)

    return check


def _npu_says(query: str) -> bool:
    return bool(load(f"torch.npu:{query}")())
