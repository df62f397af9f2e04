"""The names that a rule's trial may use. See npucore/limits/trial.go."""

import sys
from typing import Any

import torch
import torch.distributed as dist

from .calls import call
from .values import t


def vocabulary(rank: int) -> dict[str, Any]:
    dtypes = {name: v for name, v in vars(torch).items() if isinstance(v, torch.dtype)}
    for name in ("bool", "float", "int"):
        del dtypes[name]
    return dtypes | {
        "torch": torch,
        "F": torch.nn.functional,
        "dist": dist,
        "torch_npu": sys.modules["torch_npu"],
        "rank": rank,
        "t": t,
        "call": call,
    }
