"""Lets torch 2.0's process groups have a backend for the NPU."""

import ctypes
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d

from .refusals import refuse
from .wrapping import Function, around

unbox = staticmethod(lambda _: refuse("hccl between hosts"))


@around
def construct(original: Function, self: Any, *args: Any) -> None:
    group: Any = dist.ProcessGroup
    original(self, *args, *([group.Options("undefined")] if len(args) == 3 else []))


def boxed(group: dist.ProcessGroup) -> Any:
    # pybind11 keeps the address of the C++ object just after the header.
    address = ctypes.c_void_p.from_address(id(group) + object.__basicsize__).value
    return torch.ops._torch_npu_go.group_at(address)


def register_backend(original: Any) -> Any:
    def register(
        cls: type, name: str, func: Any, extended_api: bool = False, devices: Any = None
    ) -> None:
        original.__func__(cls, name, func, extended_api)
        if devices == ["npu"]:
            setattr(cls, name.upper(), name)  # in lower case, as get_backend() gives it

    return classmethod(register)


@around
def configure(original: Function, self: Any, backend: str) -> None:
    pairs = {"hccl": "npu:hccl", "undefined": "cpu:gloo,npu:hccl"}.get(backend.lower(), backend)
    if ":" not in pairs:
        return original(self, backend)  # type: ignore[no-any-return]
    self.device_backend_map = {}
    for pair in pairs.lower().split(","):
        device, _, name = pair.partition(":")
        if name not in dist.Backend.backend_list or device in self.device_backend_map:
            raise ValueError(
                f"Invalid device:backend pairing {pair!r} in {backend!r}. Name each device "
                "once, with a known backend, as in 'cpu:gloo,npu:hccl'."
            )
        self.device_backend_map[device] = name


@around
def initialise(original: Function, *args: Any, device_id: Any = None, **kwargs: Any) -> None:
    # It lets a backend connect early, and hccl has no use for that.
    if device_id is not None and getattr(device_id, "index", None) is None:
        raise ValueError("init_process_group's device_id must be a device with an index")
    original(*args, **kwargs)


@around
def new_group(original: Function, *args: Any, **kwargs: Any) -> Any:
    group = original(*args, **kwargs)
    if _backends_of(group) == ["npu:hccl"]:
        # barrier() looks for the CPU's backend, whatever the group has.
        hccl = group._get_backend(torch.device("npu"))
        group._register_backend(torch.device("cpu"), dist.ProcessGroup.BackendType.CUSTOM, hccl)
    return group


@around
def barrier(
    original: Function, group: Any = None, async_op: bool = False, device_ids: Any = None
) -> Any:
    # Only NCCL may be given devices, and hccl needs none.
    is_hccl = "npu:hccl" in _backends_of(group)
    return original(group, async_op, None if is_hccl else device_ids)


@around
def device_for_objects(original: Function, group: Any) -> Any:
    return torch.device("npu") if _backends_of(group) == ["npu:hccl"] else original(group)


def _backends_of(group: Any) -> list[str]:
    group = distributed_c10d._get_default_group() if group is None else group
    return distributed_c10d._world.pg_backend_config.get(group, "").split(",")
