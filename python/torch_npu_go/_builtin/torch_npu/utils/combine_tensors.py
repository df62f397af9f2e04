"""Moves tensors into one flat buffer, so that one op can update them all."""

from collections.abc import Sequence

import torch

from .._error_code import ErrCode, pta_error

__all__ = ["get_part_combined_tensor", "is_combined_tensor_valid", "npu_combine_tensors"]


def npu_combine_tensors(
    list_of_tensor: Sequence[torch.Tensor], require_copy_value: bool = True
) -> torch.Tensor | None:
    """Return a buffer of which each tensor has become a part, or None if they are all empty."""
    for tensor in list_of_tensor:
        if tensor is None:
            problem, code = "not have `None`", ErrCode.PARAM
        elif tensor.dtype != list_of_tensor[0].dtype:
            problem, code = "have the same dtype", ErrCode.TYPE
        elif tensor.device.type != "npu":
            problem, code = f"be on NPU, got {tensor.device.type}", ErrCode.VALUE
        elif not tensor.is_contiguous():
            problem, code = "be contiguous", ErrCode.VALUE
        else:
            continue
        raise RuntimeError(f"Tensors to combine must {problem}." + pta_error(code))
    sizes = [tensor.numel() for tensor in list_of_tensor]
    if not any(sizes):
        return None
    with torch.no_grad():
        if require_copy_value:
            combined = torch.cat([tensor.flatten() for tensor in list_of_tensor])
        else:
            combined = list_of_tensor[0].new_zeros(sum(sizes))
    for tensor, part in zip(list_of_tensor, combined.split(sizes), strict=True):
        tensor.data = part.view_as(tensor)
    return combined


def get_part_combined_tensor(
    combined_tensor: torch.Tensor | None, index: int, size: int
) -> torch.Tensor | None:
    if combined_tensor is None or size == 0:
        return None
    if index + size > combined_tensor.numel():
        raise RuntimeError(
            f"(index + size) ({index + size}) > torch_npu.get_storage_size(combined_tensor) "
            f"({combined_tensor.numel()})" + pta_error(ErrCode.VALUE)
        )
    return combined_tensor[index : index + size]


def is_combined_tensor_valid(
    combined_tensor: torch.Tensor | None, list_of_tensor: Sequence[torch.Tensor | None]
) -> bool:
    """Whether each tensor is still a part of the buffer."""
    if combined_tensor is None:
        return not list_of_tensor
    start = combined_tensor.data_ptr()
    addresses = range(start, start + combined_tensor.nbytes)
    return all(
        tensor is not None and tensor.is_contiguous() and tensor.data_ptr() in addresses
        for tensor in list_of_tensor
    )
