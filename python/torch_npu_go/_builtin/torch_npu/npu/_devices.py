"""Counting, choosing and describing devices."""

import dataclasses
import functools
import os
import re
import warnings
from collections.abc import Mapping
from typing import Any

from _torch_npu_go import core
from torch_npu_go._builtin.bridge import shim
from torch_npu_go._compat import compile_time_constant

from .._error_code import ErrCode, pta_error
from . import _runtime
from ._runtime import _lazy_init
from ._utils import _get_device_index, device

_MEBIBYTE = 1 << 20
_SOC_VERSION_OF_910B1 = 220


@dataclasses.dataclass(frozen=True, repr=False)
class _NPUDeviceProperties:
    name: str
    total_memory: int
    cube_core_num: int
    vector_core_num: int
    L2_cache_size: int
    uuid: str

    # CUDA's fields, which a card leaves empty.
    major = minor = warp_size = is_integrated = is_multi_gpu_board = gcnArchName = None
    max_threads_per_multi_processor = regs_per_multiprocessor = None

    @property
    def multi_processor_count(self) -> int:
        return self.vector_core_num or self.cube_core_num

    def __repr__(self) -> str:
        return (
            f"_NPUDeviceProperties(name='{self.name}', "
            f"total_memory={self.total_memory // _MEBIBYTE}MB, "
            f"cube_core_num={self.cube_core_num}, vector_core_num={self.vector_core_num}, "
            f"uuid={self.uuid}, L2_cache_size={self.L2_cache_size // _MEBIBYTE}MB)"
        )


@compile_time_constant
def device_count() -> int:
    """The number of visible devices. It starts nothing, and is fixed once the NPU has started."""
    if _runtime.default_generators:
        return len(_runtime.default_generators)
    visible = core.call("visible_devices")
    for message in visible["warnings"] or ():
        warnings.warn(message, stacklevel=1)
    return int(visible["count"])


@compile_time_constant
def is_available() -> bool:
    """Whether any device is visible."""
    return device_count() > 0


def set_device(device: Any) -> None:
    """Select this thread's device. A negative index changes nothing."""
    index = _get_device_index(device, optional=True)
    if index >= 0:
        _lazy_init()
        shim.set_device(index)


class device_of(device):
    """Selects the device of a tensor or storage within a `with` block, if it is on an NPU."""

    def __init__(self, obj: Any) -> None:
        super().__init__(obj.device.index if obj.device.type == "npu" else -1)


def synchronize(device: Any = None) -> None:
    """Wait for the work on all streams of a device."""
    shim.synchronize(selectable_index(device))


def selectable_index(device: Any) -> int:
    """The index that `with torch.npu.device(device)` would select, or its RuntimeError."""
    _lazy_init()
    index = _get_device_index(device, optional=True)
    return shim.resolve(max(index, -1))


def checked_index(device: Any, role: str = "device") -> int:
    """The index of a device that exists, or the vendor's AssertionError."""
    index = _get_device_index(device, optional=True)
    if not 0 <= index < device_count():
        raise AssertionError(
            f"Invalid {role} id {index}: {device_count()} NPUs are visible"
            + pta_error(ErrCode.VALUE)
        )
    return index


def chip(device: Any = None) -> Mapping[str, Any]:
    """All that the core knows of a device."""
    index = checked_index(device)
    _lazy_init()
    return _chip_of(index)


@functools.cache  # fixed once the NPU has started, and asked on every entry to autocast
def _chip_of(index: int) -> Mapping[str, Any]:
    return dict(core.call("device_properties", device=index))


def get_device_properties(device_name: Any = None) -> _NPUDeviceProperties:
    """A device's name, memory and cores."""
    return _NPUDeviceProperties(*_property_values(device_name))


@compile_time_constant
def _property_values(device: Any) -> tuple[Any, ...]:
    # Plain values, because dynamo cannot look inside any other constant.
    facts = chip(device)
    return tuple(facts[field.name.lower()] for field in dataclasses.fields(_NPUDeviceProperties))


@compile_time_constant
def get_device_name(device_name: Any = None) -> str:
    """The SoC name, such as `Ascend910B3`."""
    return str(chip(device_name)["name"])


@compile_time_constant
def get_soc_version() -> int:
    """The vendor's number for the chip."""
    return int(chip(0)["soc_version"])


def is_910b1_or_later() -> bool:
    return get_soc_version() >= _SOC_VERSION_OF_910B1


@compile_time_constant
def get_device_capability(device: Any = None) -> tuple[int, int] | None:
    """`TORCH_NPU_DEVICE_CAPABILITY` as a pair, or None: an NPU has no CUDA capability."""
    setting = os.environ.get("TORCH_NPU_DEVICE_CAPABILITY", "").strip()
    match = re.fullmatch(r"(\d+)\.(\d+)", setting)
    if not setting:
        advice = "Set TORCH_NPU_DEVICE_CAPABILITY to choose one."
    elif match is None:
        advice = f"It can't parse TORCH_NPU_DEVICE_CAPABILITY={setting}: write major.minor, as 8.0."
    else:
        advice = "It comes from TORCH_NPU_DEVICE_CAPABILITY."
    warnings.warn(
        "The return value of get_device_capability is only for compatibility with PyTorch, "
        f"and says nothing of the NPU. {advice}",
        stacklevel=2,
    )
    return (int(match[1]), int(match[2])) if match else None


@compile_time_constant
def can_device_access_peer(device_id: Any, peer_device_id: Any) -> bool:
    """Whether one device can copy to another directly. Any two different ones can."""
    return checked_index(device_id) != checked_index(peer_device_id, "peer device")


@compile_time_constant
def is_bf16_supported(including_emulation: bool = False) -> bool:
    """Whether the chip computes in bfloat16."""
    return bool(chip()["bf16"])


@compile_time_constant
def is_support_inf_nan() -> bool:
    """Whether overflow gives infinity, as opposed to the largest finite value."""
    return not chip()["saturates"]
