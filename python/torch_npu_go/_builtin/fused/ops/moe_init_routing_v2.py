"""Mixture-of-experts routing for inference."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ..base import Arguments, Operator, Random, Sample, Unsupported, require, require_one_of, sample
from ._moe import check_choices, topk_of

_RUNNING_TOTALS, _COUNTS = 0, 1


class InitRouting(Operator):
    """Sorts tokens by expert, and counts them."""

    schema = (
        "npu_moe_init_routing_v2(Tensor x, Tensor expert_idx, *, Tensor? scale=None,"
        " Tensor? offset=None, int active_num=-1, int expert_capacity=-1, int expert_num=-1,"
        " int drop_pad_mode=0, int expert_tokens_num_type=0, bool expert_tokens_num_flag=False,"
        " int quant_mode=-1, int[2] active_expert_range=[], int row_idx_type=0,"
        " int? x_dtype=None) -> (Tensor, Tensor, Tensor, Tensor)"
    )
    unsupported = ("scale", "offset", "expert_capacity", "drop_pad_mode", "quant_mode", "x_dtype")
    unsupported_cases = "key-value counts"

    def check(self, a: Arguments) -> None:
        check_choices("x", a.x, "expert_idx", a.expert_idx)
        require_one_of("row_idx_type", a.row_idx_type, (0, 1))
        if a.expert_tokens_num_type not in (_RUNNING_TOTALS, _COUNTS):
            raise Unsupported(f"expert_tokens_num_type={a.expert_tokens_num_type}")
        first, end = _active_experts(a)
        require(
            0 <= first < end <= a.expert_num,
            f"the active experts [{first}, {end}) must lie within expert_num, {a.expert_num}",
        )

    def fake(self, a: Arguments) -> tuple[Tensor, ...]:
        first, end = _active_experts(a)
        return (
            a.x.new_empty((_active_rows(a), a.x.shape[1])),
            a.x.new_empty(a.expert_idx.numel(), dtype=torch.int32),
            a.x.new_empty(end - first if a.expert_tokens_num_flag else 0, dtype=torch.int64),
            a.x.new_empty(_active_rows(a), dtype=torch.float32),
        )

    def compute(self, a: Arguments) -> tuple[Tensor, ...]:
        expanded, index, counts, scale = (tensor.zero_() for tensor in self.fake(a))
        first, end = _active_experts(a)
        experts = a.expert_idx.flatten()
        slots = ((experts >= first) & (experts < end)).nonzero()[:, 0]
        slots = slots[experts[slots].argsort(stable=True)]
        kept = slots[: len(expanded)]
        expanded[: len(kept)] = a.x[kept // topk_of(a.expert_idx)]
        index.fill_(-1)
        if a.row_idx_type == 0:
            index[slots] = torch.arange(len(slots), dtype=index.dtype, device=index.device)
        else:
            index[: len(slots)] = slots
        if a.expert_tokens_num_flag:
            counts = torch.bincount(experts[slots] - first, minlength=end - first)
            if a.expert_tokens_num_type == _RUNNING_TOTALS:
                counts = counts.cumsum(0)
        return expanded, index, counts, scale

    def samples(self, rand: Random) -> Iterator[Sample]:
        yield sample(
            rand(2, 4), torch.tensor([[1, 0], [2, 1]]), expert_num=3, expert_tokens_num_flag=True
        )


def _active_rows(a: Arguments) -> Any:
    slots = a.expert_idx.numel()
    return min(a.active_num, slots) if a.active_num > 0 else slots


def _active_experts(a: Arguments) -> tuple[int, int]:
    require(len(a.active_expert_range) in (0, 2), "active_expert_range must be [first, end]")
    first, end = a.active_expert_range or (0, a.expert_num)
    return first, end
