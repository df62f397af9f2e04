"""What the vendor adds to `torch.distributed`."""

from typing import Any

import torch.distributed

from .._C._distributed_c10d import ParallelStore, _is_support_hccl_comm_name  # noqa: F401
from .._lazy import submodule
from .distributed_c10d import (
    all_gather_into_tensor_uneven,
    all_to_all_vc,
    is_hccl_available,
    reduce_scatter_tensor_uneven,
    reinit_process_group,
)

__all__ = [
    "ParallelStore",
    "all_gather_into_tensor_uneven",
    "all_to_all_vc",
    "is_hccl_available",
    "reduce_scatter_tensor_uneven",
    "reinit_process_group",
]

_verify_params_across_processes = vars(torch.distributed)["_verify_params_across_processes"]
_make_hccl_premul_sum = vars(torch.distributed)["_make_nccl_premul_sum"]


def is_available() -> bool:
    return torch.distributed.is_available()


def __getattr__(name: str) -> Any:
    return submodule(__name__, name)
