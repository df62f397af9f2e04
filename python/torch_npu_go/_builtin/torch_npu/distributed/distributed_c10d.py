"""The vendor's extra collectives, in terms of torch's own."""

from collections.abc import Sequence
from typing import Any, NoReturn

import torch
import torch.distributed as dist

from .._C._distributed_c10d import _split_rows

__all__ = ["is_hccl_available", "reinit_process_group"]


def is_hccl_available() -> bool:
    return "hccl" in dist.Backend.backend_list


def reinit_process_group(group: Any = None, rebuild_link: bool = True) -> NoReturn:
    raise NotImplementedError(
        "reinit_process_group repairs the links between real cards, and the built-in hccl backend "
        "does not support it. Call destroy_process_group and init_process_group instead."
    )


def reduce_scatter_tensor_uneven(
    output: torch.Tensor,
    input: torch.Tensor,
    input_split_sizes: Sequence[int] | None = None,
    op: Any = dist.ReduceOp.SUM,
    group: dist.ProcessGroup | None = None,
    async_op: bool = False,
) -> Any:
    """Reduce `input`, and give each rank as many of its rows as `input_split_sizes` says."""
    parts = _shares(input, input_split_sizes, group)
    return dist.reduce_scatter(output, parts, op, group, async_op)


def all_gather_into_tensor_uneven(
    output: torch.Tensor,
    input: torch.Tensor,
    output_split_sizes: Sequence[int] | None = None,
    group: dist.ProcessGroup | None = None,
    async_op: bool = False,
) -> Any:
    """Gather into `output` as many rows from each rank as `output_split_sizes` says."""
    return dist.all_gather(_shares(output, output_split_sizes, group), input, group, async_op)


def all_to_all_vc(
    output: torch.Tensor,
    input: torch.Tensor,
    send_count_matrix: Sequence[Sequence[int]],
    group: dist.ProcessGroup | None = None,
    async_op: bool = False,
) -> Any:
    """Send `send_count_matrix[i][j]` elements from rank i to rank j."""
    rank, size = dist.get_rank(group), dist.get_world_size(group)
    if rank < 0:
        return None
    if len(send_count_matrix) != size or any(len(row) != size for row in send_count_matrix):
        raise ValueError(f"send_count_matrix must have {size} rows of {size} counts")
    received = [int(row[rank]) for row in send_count_matrix]
    sent = [int(count) for count in send_count_matrix[rank]]
    return dist.all_to_all_single(output.view(-1), input.view(-1), received, sent, group, async_op)


def _shares(
    tensor: torch.Tensor, rows: Sequence[int] | None, group: dist.ProcessGroup | None
) -> list[torch.Tensor]:
    ranks = dist.get_world_size(group)
    # The collective itself tells a rank that it is not a member.
    return [tensor] if ranks < 0 else _split_rows(tensor, rows or (), ranks)
