"""`pynvml`: the count, names and memory of the cards that this process can see."""

import dataclasses
import operator
import os
from collections.abc import Callable
from typing import Any, NoReturn

import torch_npu

NVML_ERROR_UNINITIALIZED, NVML_ERROR_INVALID_ARGUMENT, NVML_ERROR_NOT_SUPPORTED = 1, 2, 3
NVML_TEMPERATURE_GPU = 0
NVML_CLOCK_GRAPHICS, NVML_CLOCK_SM, NVML_CLOCK_MEM = 0, 1, 2


class NVMLError(Exception):
    value: int


class NVMLError_Uninitialized(NVMLError):
    value = NVML_ERROR_UNINITIALIZED


class NVMLError_InvalidArgument(NVMLError):
    value = NVML_ERROR_INVALID_ARGUMENT


class NVMLError_NotSupported(NVMLError):
    value = NVML_ERROR_NOT_SUPPORTED


# These two are never raised, but callers name them in `except`.
class NVMLError_DriverNotLoaded(NVMLError):
    value = 9


class NVMLError_LibraryNotFound(NVMLError):
    value = 12


@dataclasses.dataclass(frozen=True)
class _Handle:
    card: int


@dataclasses.dataclass(frozen=True)
class _Memory:
    total: int
    free: int
    used: int


# One item for each nvmlInit that no nvmlShutdown has matched.
_users: list[None] = []


def nvmlInit() -> None:
    _users.append(None)


def nvmlShutdown() -> None:
    _require_init()
    _users.pop()


def nvmlDeviceGetCount() -> int:
    _require_init()
    return int(torch_npu.npu.device_count())


def nvmlDeviceGetHandleByIndex(index: int) -> _Handle:
    """By torch's index. A higher one is taken for the machine's id of a visible card."""
    index, count = operator.index(index), nvmlDeviceGetCount()
    if 0 <= index < count:
        return _Handle(index)
    ids = os.environ.get("ASCEND_RT_VISIBLE_DEVICES", "").split(",")[:count]
    if str(index) in ids:
        return _Handle(ids.index(str(index)))
    raise NVMLError_InvalidArgument(f"Invalid Argument: no card {index} among the {count} visible")


def nvmlDeviceGetIndex(handle: _Handle) -> int:
    _require_init()
    if not isinstance(handle, _Handle):
        raise NVMLError_InvalidArgument(f"Invalid Argument: {handle!r} is not a card's handle")
    return handle.card


def nvmlDeviceGetName(handle: _Handle) -> str:
    return str(torch_npu.npu.get_device_name(nvmlDeviceGetIndex(handle)))


def nvmlDeviceGetMemoryInfo(handle: _Handle) -> _Memory:
    free, total = torch_npu.npu.mem_get_info(nvmlDeviceGetIndex(handle))
    return _Memory(total, free, total - free)


def _require_init() -> None:
    if not _users:
        raise NVMLError_Uninitialized("Uninitialized: call nvmlInit() first")


def __getattr__(name: str) -> Callable[..., NoReturn]:
    """Each other query in the table answers as NVML does for a GPU that lacks the sensor."""
    if not name.startswith("nvml"):
        raise AttributeError(name)

    def unsupported(*args: Any, **kwargs: Any) -> NoReturn:
        raise NVMLError_NotSupported(
            f"Not Supported: torch_npu_go's stand-in for pynvml cannot answer {name}; ask npu-smi"
        )

    return unsupported
