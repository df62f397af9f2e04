"""Finding overflow. The built-in NPU overflows to infinity, whatever chip it stands for."""

import math
import warnings

import torch

from .._error_code import ErrCode, pta_error
from ._devices import is_support_inf_nan
from ._unsupported import refuse


def npu_check_overflow(grad: float | torch.Tensor) -> bool:
    """Whether a number or tensor holds an infinity or a NaN."""
    if isinstance(grad, torch.Tensor):
        return not math.isfinite(grad.float().sum().item())
    if isinstance(grad, float):
        return not math.isfinite(grad)
    raise RuntimeError(
        f"Unsupported type. Expected a float or a tensor, but got {type(grad).__name__}."
        + pta_error(ErrCode.TYPE)
    )


def get_npu_overflow_flag() -> bool:
    if is_support_inf_nan():
        raise RuntimeError(
            "Unsupported api when soc_version >= Ascend910B1, please use npu_check_overflow"
            + pta_error(ErrCode.NOT_SUPPORT)
        )
    refuse("torch.npu.get_npu_overflow_flag")


def clear_npu_overflow_flag() -> None:
    if not is_support_inf_nan():
        refuse("torch.npu.clear_npu_overflow_flag")
    warnings.warn(
        "When soc_version >= Ascend910B1, clear_npu_overflow_flag is useless: there is no flag.",
        stacklevel=2,
    )
