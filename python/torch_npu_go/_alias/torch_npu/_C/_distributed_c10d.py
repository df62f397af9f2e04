"""`ProcessGroupHCCL`, over the c10d backend in shim/hccl.

torch shows that backend to Python as a plain `Backend`, so the class here is a factory with an
`isinstance` check, and its methods are lent to `Backend` for the objects that pass the check.
"""

import contextlib
import datetime
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import Backend, HashStore, Store

from _torch_npu_go import core

_ops = torch.ops._torch_npu_go

_CONFIG_TYPES: dict[str, type] = {
    **dict.fromkeys(["hccl_buffer_size", "hccl_exec_timeout", "hccl_job_id"], int),
    **dict.fromkeys(["hccl_op_expansion_mode", "hccl_sdma_qos", "hccl_world_rank_id"], int),
    **dict.fromkeys(["qos_service_level", "qos_traffic_class"], int),
    **dict.fromkeys(["group_name", "hccl_algo", "hccl_buffer_name"], str),
    **dict.fromkeys(["hccl_retry_enable", "hccl_retry_params"], str),
}


class _Options:
    """A group's options. Of `hccl_config`, only `group_name` has any effect without a card."""

    def __init__(self, is_high_priority_stream: bool = False) -> None:
        self.backend = "hccl"
        self.is_high_priority_stream = is_high_priority_stream
        self.global_ranks_in_group: list[int] = []
        self.group_id = ""
        self.hccl_config: dict[str, int | str] = {}
        self.op_timeout = datetime.timedelta(0)
        self._timeout = datetime.timedelta(minutes=30)


class _Record:
    """What Python knows of one open group."""

    def __init__(self, options: _Options) -> None:
        self.options = options
        self.name = str(options.hccl_config.get("group_name", f"group_name_{options.group_id}"))
        self.name_was_asked = False


_records: dict[int, _Record] = {}
_prune_at = 1


def _remember(group_id: int, record: _Record) -> None:
    """Forget destroyed groups whenever the table has doubled, which keeps the cost linear."""
    global _prune_at
    if len(_records) >= _prune_at:
        for closed in [known for known in _records if not _ops.hccl_is_open(known)]:
            del _records[closed]
        _prune_at = 2 * len(_records) + 1
    _records[group_id] = record


@contextlib.contextmanager
def _unobserved() -> Iterator[None]:
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        yield


def _group_id(backend: Backend) -> int:
    carrier = dist.ProcessGroup(HashStore(), backend.rank(), backend.size())
    carrier._register_backend(torch.device("npu"), dist.ProcessGroup.BackendType.CUSTOM, backend)
    with _unobserved():
        return int(_ops.hccl_group_id(carrier.boxed()))


def _record(backend: Backend) -> _Record:
    record = _records.get(_group_id(backend))
    if record is None:
        raise dist.DistBackendError("this hccl group has been destroyed")
    return record


def _milliseconds(timeout: datetime.timedelta) -> int:
    return timeout // datetime.timedelta(milliseconds=1)


class _MatchesBackend(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return type(instance) is Backend and instance.name() == "hccl"


class ProcessGroupHCCL(metaclass=_MatchesBackend):
    """The `hccl` backend of a group, as `group._get_backend(torch.device("npu"))` gives it."""

    Options = _Options

    def __new__(
        cls,
        store: Store,
        rank: int,
        size: int,
        options: _Options | datetime.timedelta | None = None,
        *,
        timeout: datetime.timedelta | None = None,
    ) -> Any:
        if not isinstance(options, _Options):
            timeout, options = options or timeout, _Options()
        if timeout is not None:
            options._timeout = timeout
        for key, value in options.hccl_config.items():
            expected = _CONFIG_TYPES.get(key, object)
            if not isinstance(value, expected):
                raise RuntimeError(f"Value type of {key} should be {expected.__name__}: {value!r}")
        members = list(options.global_ranks_in_group or range(size))
        if len(members) != size:
            raise ValueError(f"global_ranks_in_group has {len(members)} ranks, and size is {size}")

        carrier = dist.ProcessGroup(store, rank, size)
        cards = core.call("visible_devices")["cards"] or []
        with _unobserved():
            group_id = _ops.hccl_create(
                carrier.boxed(), options.group_id, members, cards, _milliseconds(options._timeout)
            )
            _remember(group_id, _Record(options))
        return carrier._get_backend(torch.device("npu"))

    @property
    def options(self: Any) -> _Options:
        return _record(self).options

    def get_hccl_comm_name(self: Any, rankid: int, init_comm: bool = True) -> str:
        """The communicator's name; empty if `init_comm` is false and it has not been made yet."""
        record = _record(self)
        record.name_was_asked |= init_comm
        made = record.name_was_asked or self._get_sequence_number_for_group() > 0
        return record.name if made else ""

    def _set_hccl_comm_name(self: Any, name: str) -> None:
        _record(self).name = name

    def _set_default_timeout(self: Any, timeout: datetime.timedelta) -> None:
        with _unobserved():
            _ops.hccl_set_timeout(_group_id(self), _milliseconds(timeout))
        _record(self).options._timeout = timeout


class _Lent:
    """An attribute of `Backend` that is ours on hccl backends, and as it was on the others."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._ours = vars(ProcessGroupHCCL)[name]
        self._original = vars(Backend).get(name)

    def __get__(self, instance: object, owner: type) -> Any:
        found = self._ours if isinstance(instance, ProcessGroupHCCL) else self._original
        if found is None:
            raise AttributeError(f"{owner.__name__!r} object has no attribute {self._name!r}")
        return found.__get__(instance, owner)


def _lend_methods() -> None:
    for name in ("options", "get_hccl_comm_name", "_set_hccl_comm_name", "_set_default_timeout"):
        setattr(Backend, name, _Lent(name))


def _is_support_hccl_comm_name() -> bool:
    return True
