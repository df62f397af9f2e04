"""Which tensors the vendor's fused attention and rotary embedding take."""

import re

import torch
from torch import Tensor

import torch_npu

from .._compat import compile_time_constant

_FUSED_DTYPES = torch.float16, torch.bfloat16, torch.float32
_BEFORE_A2 = re.compile(r"Ascend(310.*|910(Pro|Premium)?[AB]?)")


def is_on_npu(tensor: Tensor) -> bool:
    return tensor.device.type == "npu"


def suits_fused_ops(tensor: Tensor) -> bool:
    is_usable = is_on_npu(tensor) and tensor.dtype in _FUSED_DTYPES and tensor.numel() > 0
    return is_usable and _is_a2_or_later(tensor.device.index)


@compile_time_constant
def _is_a2_or_later(card: int) -> bool:
    return not _BEFORE_A2.fullmatch(torch_npu.npu.get_device_name(card))
