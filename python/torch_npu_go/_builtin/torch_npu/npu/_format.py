"""Storage formats. A card tiles memory by format; here data stays put and the tag is remembered.

The tag belongs to the storage, as on a card, so views share it and the results of ops start anew.
shim keeps it, and shows it to the rules.
"""

import contextlib
import enum
from collections.abc import Iterator
from typing import Any

import torch

from torch_npu_go._builtin.bridge import shim
from torch_npu_go._compat import ON_TORCH_2_0

from .._error_code import ErrCode, ops_error


class Format(enum.IntEnum):
    UNDEFINED = -1
    NCHW = 0
    NHWC = 1
    ND = 2
    NC1HWC0 = 3
    FRACTAL_Z = 4
    NC1HWC0_C04 = 12
    HWCN = 16
    NDHWC = 27
    FRACTAL_NZ = 29
    NCDHW = 30
    NDC1HWC0 = 32
    FRACTAL_Z_3D = 33
    NC = 35
    NCL = 47
    FRACTAL_NZ_C0_16 = 50
    FRACTAL_NZ_C0_32 = 51
    FRACTAL_NZ_C0_2 = 52
    FRACTAL_NZ_C0_4 = 53
    FRACTAL_NZ_C0_8 = 54

    def __str__(self) -> str:
        return self.name

    def __reduce_ex__(self, protocol: object) -> tuple[type["Format"], tuple[int]]:
        # Early releases of Python 3.11 pickle a member with getattr, which weights_only refuses.
        return type(self), (self.value,)


_UNTILED = {Format.NCHW, Format.NHWC, Format.ND, Format.NCDHW}


def _by_rank(tensor: torch.Tensor) -> Format:
    return {4: Format.NCHW, 5: Format.NCDHW}.get(tensor.dim(), Format.ND)


def get_npu_format(tensor: torch.Tensor) -> Format:
    if tensor.device.type != "npu":
        raise RuntimeError(
            f"Expected NPU tensor, but got one on {tensor.device}; move it with .npu()"
            + ops_error(ErrCode.PARAM)
        )
    tag = shim.format_of(tensor.untyped_storage())
    return _by_rank(tensor) if tag is None else Format(tag)


def _target(wanted: int | torch.Tensor) -> Format:
    if isinstance(wanted, torch.Tensor):
        return get_npu_format(wanted)
    if wanted not in set(Format) - {Format.UNDEFINED}:
        raise RuntimeError(
            f"unknown format type: {wanted}; see torch_npu.Format" + ops_error(ErrCode.PARAM)
        )
    return Format(wanted)


def _cast(
    tensor: torch.Tensor,
    wanted: int | torch.Tensor,
    customize_dtype: int | None = None,
    input_dtype: int | None = None,
) -> torch.Tensor:
    if customize_dtype is not None or input_dtype is not None:
        raise NotImplementedError(
            "npu_format_cast's customize_dtype and input_dtype describe packed data, which the "
            "built-in NPU does not support" + ops_error(ErrCode.NOT_SUPPORT)
        )
    current, target = get_npu_format(tensor), _target(wanted)
    if target == Format.FRACTAL_NZ and tensor.dim() < 2:
        target = Format.ND
    # A card copies only to tile or untile.
    if current != target and not {current, target} <= _UNTILED:
        with _untagged(tensor):
            tensor = tensor.clone()
    shim.set_format(tensor.untyped_storage(), target)
    return tensor


@contextlib.contextmanager
def _untagged(tensor: torch.Tensor) -> Iterator[None]:
    """For the copy in a cast, which no chip refuses."""
    storage, tag = tensor.untyped_storage(), get_npu_format(tensor)
    shim.set_format(storage, _by_rank(tensor))
    try:
        yield
    finally:
        shim.set_format(storage, tag)


def _retag(tensor: torch.Tensor, wanted: int, **dtypes: int | None) -> torch.Tensor:
    shim.set_format(tensor.untyped_storage(), get_npu_format(_cast(tensor, wanted, **dtypes)))
    return tensor


def _copy_into(tensor: torch.Tensor, src: torch.Tensor, **dtypes: int | None) -> torch.Tensor:
    src = _cast(src, get_npu_format(src), **dtypes)
    with _untagged(tensor), _untagged(src):
        return tensor.copy_(src)


def _empty(size: list[int], *, acl_format: int = Format.ND, **options: Any) -> torch.Tensor:
    tensor = torch.empty(size, **{"device": "npu", **options})
    by_rank = acl_format in (Format.ND, Format.NCHW, Format.NCDHW)
    return tensor if by_rank else _retag(tensor, acl_format)


def copy_tag(source: torch.UntypedStorage, target: torch.UntypedStorage) -> None:
    if (tag := shim.format_of(source)) is not None:
        shim.set_format(target, tag)


def _storage_size(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().nbytes() // tensor.element_size()


_DTYPES = "*, int? customize_dtype=None, int? input_dtype=None"
_OPS: dict[str, Any] = {
    "get_npu_format(Tensor self) -> int": get_npu_format,
    "get_storage_size(Tensor self) -> int": _storage_size,
    f"npu_format_cast(Tensor self, int acl_format, {_DTYPES}) -> Tensor": _cast,
    f"npu_format_cast.Tensor(Tensor self, Tensor dst, {_DTYPES}) -> Tensor": _cast,
    f"npu_format_cast_(Tensor(a!) self, Tensor src, {_DTYPES}) -> Tensor(a!)": _copy_into,
    f"npu_format_cast_.acl_format(Tensor(a!) self, int acl_format, {_DTYPES})"
    " -> Tensor(a!)": _retag,
    "empty_with_format(int[] size, *, ScalarType? dtype=None, Layout? layout=None,"
    " Device? device=None, bool? pin_memory=None, int acl_format=2) -> Tensor": _empty,
}

# torch 2.0 has no fragments, and there these are the only ops in the namespace.
_library = torch.library.Library("npu", "DEF" if ON_TORCH_2_0 else "FRAGMENT")
for _schema, _kernel in _OPS.items():
    _library.define(_schema)
    _library.impl(_schema.partition("(")[0], _kernel, "CompositeImplicitAutograd")

empty_with_format = torch.ops.npu.empty_with_format
get_storage_size = torch.ops.npu.get_storage_size
npu_format_cast = torch.ops.npu.npu_format_cast
npu_format_cast_ = torch.ops.npu.npu_format_cast_
