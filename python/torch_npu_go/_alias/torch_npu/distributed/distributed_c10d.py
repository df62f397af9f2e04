"""The vendor's extra collectives, in terms of torch's own."""

from collections.abc import Sequence
from typing import Any, NoReturn

import torch
import torch.distributed as dist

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
    parts = _split_rows(input, input_split_sizes, group)
    return dist.reduce_scatter(output, parts, op, group, async_op)


def all_gather_into_tensor_uneven(
    output: torch.Tensor,
    input: torch.Tensor,
    output_split_sizes: Sequence[int] | None = None,
    group: dist.ProcessGroup | None = None,
    async_op: bool = False,
) -> Any:
    """Gather into `output` as many rows from each rank as `output_split_sizes` says."""
    return dist.all_gather(_split_rows(output, output_split_sizes, group), input, group, async_op)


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


def _split_rows(
    tensor: torch.Tensor, rows: Sequence[int] | None, group: dist.ProcessGroup | None
) -> list[torch.Tensor]:
    size = dist.get_world_size(group)
    if size < 0:  # not a member, as the collective will say
        return [tensor]
    if not rows:
        if len(tensor) % size:
            raise ValueError(f"{len(tensor)} rows do not divide among {size} ranks; give the sizes")
        rows = [len(tensor) // size] * size
    return list(tensor.detach().split(list(rows)))
