"""`FloatTensor`, `FloatStorage` and their kin."""

from typing import Any, NoReturn

import torch
from torch._utils import classproperty
from torch.storage import _LegacyStorage

from .._error_code import ErrCode, pta_error

STORAGE_TYPES: list[type] = []


class _TensorType(type):
    """The type of a legacy tensor type: it builds tensors, and recognises them."""

    dtype: torch.dtype
    layout = torch.strided
    is_npu = True
    is_cuda = False
    is_sparse = False

    @property
    def __name__(cls) -> str:  # type: ignore[override]
        return cls.__qualname__

    def __call__(cls, *args: Any, device: Any = None, **kwargs: Any) -> torch.Tensor:
        like = torch.empty(0, dtype=cls.dtype, device="npu" if device is None else device)
        if like.device.type != "npu":
            raise RuntimeError(
                "legacy constructor expects device type: npu but device type: "
                f"{like.device.type} was passed"
            )
        return like.new(*args, **kwargs)

    def __instancecheck__(cls, instance: object) -> bool:
        return (
            isinstance(instance, torch.Tensor)
            and instance.device.type == "npu"
            and instance.dtype == cls.dtype
            and instance.layout == torch.strided
        )


class _NPULegacyStorage(_LegacyStorage):
    @classmethod
    def from_buffer(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise RuntimeError(
            "from_buffer: Not available for NPU storage" + pta_error(ErrCode.UNAVAIL)
        )


def _types(kind: str, dtype: torch.dtype) -> tuple[Any, Any]:
    # Tensor.type() reads the dtype and device from the C name, which is this first argument.
    tensor = _TensorType(
        f"torch.npu.{kind}Tensor",
        (),
        {"__module__": "torch.npu", "__qualname__": f"{kind}Tensor", "dtype": dtype},
    )
    # torch reads a storage type's device from the last part of its module's name.
    fixed = classproperty(lambda _: dtype)
    members = {"__module__": "torch_npu.npu", "dtype": fixed, "_dtype": fixed}
    storage = type(f"{kind}Storage", (_NPULegacyStorage,), members)
    STORAGE_TYPES.append(storage)
    return tensor, storage


BFloat16Tensor, BFloat16Storage = _types("BFloat16", torch.bfloat16)
BoolTensor, BoolStorage = _types("Bool", torch.bool)
ByteTensor, ByteStorage = _types("Byte", torch.uint8)
CharTensor, CharStorage = _types("Char", torch.int8)
DoubleTensor, DoubleStorage = _types("Double", torch.float64)
FloatTensor, FloatStorage = _types("Float", torch.float32)
HalfTensor, HalfStorage = _types("Half", torch.float16)
IntTensor, IntStorage = _types("Int", torch.int32)
LongTensor, LongStorage = _types("Long", torch.int64)
ShortTensor, ShortStorage = _types("Short", torch.int16)

__all__ = [
    "BFloat16Storage", "BFloat16Tensor", "BoolStorage", "BoolTensor", "ByteStorage", "ByteTensor",
    "CharStorage", "CharTensor", "DoubleStorage", "DoubleTensor", "FloatStorage", "FloatTensor",
    "HalfStorage", "HalfTensor", "IntStorage", "IntTensor", "LongStorage", "LongTensor",
    "ShortStorage", "ShortTensor",
]  # fmt: skip
