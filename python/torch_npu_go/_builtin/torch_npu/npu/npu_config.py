"""Options that tune a card. They are checked and remembered, and change no result here."""

import enum
import os
from typing import Any

from .._error_code import ErrCode, pta_error
from . import _options
from ._devices import is_910b1_or_later
from ._hardware import finalize_dump, init_dump, set_dump
from ._quotas import (
    get_device_limit,
    get_stream_limit,
    reset_stream_limit,
    set_device_limit,
    set_stream_limit,
)

__all__ = [
    "finalize_dump",
    "get_device_limit",
    "get_mm_bmm_format_nd",
    "get_stream_limit",
    "init_dump",
    "is_jit_compile_false",
    "reset_stream_limit",
    "set_aoe",
    "set_compile_mode",
    "set_device_limit",
    "set_dump",
    "set_mm_bmm_format_nd",
    "set_option",
    "set_stream_limit",
]


def set_option(option: dict[str, Any]) -> None:
    """Set options by name: all of them, or none if a value is refused."""
    if not isinstance(option, dict):
        raise TypeError("npu option must be a dict." + pta_error(ErrCode.PARAM))
    _options.store(option)


def set_compile_mode(jit_compile: bool = False) -> None:
    _options.switch("jitCompile", jit_compile)


def is_jit_compile_false() -> bool:
    return not _options.is_on("jitCompile", default=not is_910b1_or_later())


def set_aoe(dump_path: str) -> None:
    """Make and remember the folder for the tuner's graphs. The built-in NPU has none to write."""
    os.makedirs(dump_path, exist_ok=True)
    _options.store({"autotune": "enable", "autotunegraphdumppath": dump_path})


def set_mm_bmm_format_nd(is_nd: bool = True) -> None:
    _options.switch("MM_BMM_ND_ENABLE", is_nd)


def get_mm_bmm_format_nd() -> bool:
    return _options.is_on("MM_BMM_ND_ENABLE", default=True)


def use_compatible_impl(is_enable: bool) -> None:
    _options.store({"TORCH_NPU_USE_COMPATIBLE_IMPL": int(bool(is_enable))})


def are_compatible_impl_enabled() -> bool:
    name = "TORCH_NPU_USE_COMPATIBLE_IMPL"
    return (_options.lookup(name) or os.environ.get(name, "").strip()) == "1"


def set_op_timeout_ms(timeout: int) -> None:
    _options.store({"op_timeout_ms": timeout})


def set_task_queue_enable(mode: int | str) -> None:
    if int(mode) not in (0, 1, 2):
        raise RuntimeError(f"mode must be 0, 1, or 2, but got {mode}." + pta_error(ErrCode.VALUE))
    _options.store({"task_queue": int(mode)})


def get_task_queue_enable() -> int:
    if os.environ.get("ASCEND_LAUNCH_BLOCKING", "").strip() == "1":
        return 0
    mode = _options.lookup("task_queue") or os.environ.get("TASK_QUEUE_ENABLE", "").strip() or "1"
    if mode not in ("0", "1", "2"):
        raise ValueError(f'TASK_QUEUE_ENABLE="{mode}" is not valid: expected 0, 1 or 2')
    return int(mode)


class _CubeMathType(enum.IntEnum):
    KEEP_DTYPE = 0
    ALLOW_FP32_DOWN_PRECISION = 1
    USE_FP16 = 2
    USE_HF32 = 3
    FORCE_GRP_ACC_FOR_FP32 = 4
    USE_FP32_ADD = 4


def _hf32_switch(option: str, default: bool) -> property:
    def choose(_: object, value: bool) -> None:
        if not isinstance(value, bool):
            raise TypeError(
                f"allow_hf32 must be a bool, but got {type(value).__name__}"
                + pta_error(ErrCode.TYPE)
            )
        _options.switch(option, value)

    return property(lambda _: _options.is_on(option, default), choose)


class _npuConfig:
    @property
    def allow_internal_format(self) -> bool:
        return _options.is_on("ALLOW_INTERNAL_FORMAT", default=not is_910b1_or_later())

    @allow_internal_format.setter
    def allow_internal_format(self, value: bool) -> None:
        _options.switch("ALLOW_INTERNAL_FORMAT", value)


class _allowHF32Conv:
    allow_hf32 = _hf32_switch("ALLOW_CONV_HF32", default=True)


class _allowHF32Matmul:
    allow_hf32 = _hf32_switch("ALLOW_MATMUL_HF32", default=False)

    @property
    def cube_math_type(self) -> _CubeMathType | None:
        value = _options.lookup("CUBE_MATH_TYPE")
        return None if value is None else _CubeMathType(int(value))

    @cube_math_type.setter
    def cube_math_type(self, value: _CubeMathType) -> None:
        if not isinstance(value, _CubeMathType):
            raise TypeError(
                f"value should be one of Enum CubeMathType when setting cube_math_type, "
                f"but got {type(value)}"
            )
        _options.store({"CUBE_MATH_TYPE": value.value})
