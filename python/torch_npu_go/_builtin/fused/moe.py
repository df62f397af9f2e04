"""Mixture-of-experts routing: tokens sorted by expert, and merged back.

Each token has `topk` slots, one for each expert that it visits. `sorted_indices[slot]` is the row
of the permuted tokens that holds the slot; a slot whose row is past the end was dropped.
"""

from typing import Any

import torch
from torch import Tensor

from .base import (
    Arguments,
    Operator,
    Unsupported,
    empty_like,
    narrow_like,
    require,
    require_floating,
    require_integers,
    require_one_of,
    require_rank,
    require_shape,
    widen,
)

_RUNNING_TOTALS, _COUNTS = 0, 1


class TokenPermute(Operator):
    schema = (
        "npu_moe_token_permute(Tensor tokens, Tensor indices, int? num_out_tokens=None,"
        " bool padded_mode=False) -> (Tensor, Tensor)"
    )
    unsupported = ("padded_mode",)
    differentiable = ("tokens",)

    def check(self, a: Arguments) -> None:
        _check_choices("tokens", a.tokens, "indices", a.indices)
        require(_kept_rows(a) >= 0, f"num_out_tokens {a.num_out_tokens} drops more than all rows")

    def fake(self, a: Arguments) -> tuple[Tensor, ...]:
        permuted = a.tokens.new_empty((_kept_rows(a), a.tokens.shape[1]))
        return permuted, a.indices.new_empty(a.indices.numel(), dtype=torch.int32)

    def compute(self, a: Arguments) -> tuple[Tensor, ...]:
        slots = a.indices.flatten().argsort(stable=True)
        permuted = a.tokens.index_select(0, slots[: _kept_rows(a)] // _topk(a.indices))
        return permuted, slots.argsort().int()

    def save(self, a: Arguments, outputs: tuple[Any, ...]) -> dict[str, Any]:
        return {
            "sorted_indices": outputs[1],
            "tokens_size_0": a.tokens.shape[0],
            "tokens_dtype": a.tokens.dtype,
            "num_topK": _topk(a.indices),
        }

    def backward(self, grad: Tensor, saved: dict[str, Any]) -> tuple[Tensor, ...]:
        return (torch.ops.npu.npu_moe_token_permute_grad_v2(grad, **saved),)


class TokenPermuteGrad(Operator):
    schema = (
        "npu_moe_token_permute_grad_v2(Tensor grad_permuted_tokens, Tensor sorted_indices,"
        " SymInt tokens_size_0, ScalarType tokens_dtype, SymInt num_topK,"
        " bool padded_mode=False) -> Tensor"
    )
    unsupported = ("padded_mode",)

    def check(self, a: Arguments) -> None:
        require_rank("grad_permuted_tokens", a.grad_permuted_tokens, 2)
        require_integers(sorted_indices=a.sorted_indices)
        require_shape("sorted_indices", a.sorted_indices, (a.tokens_size_0 * a.num_topK,))

    def fake(self, a: Arguments) -> Any:
        grad = a.grad_permuted_tokens
        return grad.new_empty((a.tokens_size_0, grad.shape[1]), dtype=a.tokens_dtype)

    def compute(self, a: Arguments) -> Tensor:
        slots = _gather_slots(a.grad_permuted_tokens, a.sorted_indices, a.num_topK)
        return slots.sum(1).to(a.tokens_dtype)


class TokenUnpermute(Operator):
    schema = (
        "npu_moe_token_unpermute(Tensor permuted_tokens, Tensor sorted_indices,"
        " Tensor? probs=None, bool padded_mode=False, int[]? restore_shape=None) -> Tensor"
    )
    unsupported = ("padded_mode", "restore_shape")
    differentiable = ("permuted_tokens", "probs")

    def check(self, a: Arguments) -> None:
        _check_unpermute(a)

    def fake(self, a: Arguments) -> Any:
        return a.permuted_tokens.new_empty(_merged_shape(a))

    def compute(self, a: Arguments) -> Tensor:
        slots = _gather_slots(a.permuted_tokens, a.sorted_indices, _topk(a.probs))
        if a.probs is not None:
            slots.mul_(a.probs[..., None])
        return narrow_like(slots.sum(1), a.permuted_tokens)

    def save(self, a: Arguments, outputs: tuple[Any, ...]) -> dict[str, Any]:
        return dict(vars(a))

    def backward(self, grad: Tensor, saved: dict[str, Any]) -> Any:
        return torch.ops.npu.npu_moe_token_unpermute_grad(grad_unpermuted_tokens=grad, **saved)


class TokenUnpermuteGrad(Operator):
    schema = (
        "npu_moe_token_unpermute_grad(Tensor permuted_tokens, Tensor grad_unpermuted_tokens,"
        " Tensor sorted_indices, Tensor? probs=None, bool padded_mode=False,"
        " int[]? restore_shape=None) -> (Tensor, Tensor)"
    )
    unsupported = ("padded_mode", "restore_shape")

    def check(self, a: Arguments) -> None:
        _check_unpermute(a)
        require_shape("grad_unpermuted_tokens", a.grad_unpermuted_tokens, _merged_shape(a))

    def fake(self, a: Arguments) -> tuple[Tensor, ...]:
        rows = a.permuted_tokens
        return empty_like(rows), rows.new_empty(0) if a.probs is None else empty_like(a.probs)

    def compute(self, a: Arguments) -> tuple[Tensor, ...]:
        rows = a.permuted_tokens
        grad_slots = widen(a.grad_unpermuted_tokens)[:, None]
        grad_probs = rows.new_empty(0)
        if a.probs is not None:
            slots = _gather_slots(rows, a.sorted_indices, _topk(a.probs))
            grad_probs = narrow_like(slots.mul_(grad_slots).sum(-1), a.probs)
            grad_slots = grad_slots * a.probs[..., None]
        # A spare last row collects the dropped slots.
        grad_rows = grad_slots.new_zeros((len(rows) + 1, rows.shape[1]))
        grad_rows.index_add_(0, a.sorted_indices.clamp(max=len(rows)), grad_slots.flatten(0, 1))
        return grad_rows[:-1].to(rows.dtype, copy=True), grad_probs


class InitRouting(Operator):
    """Routing for inference, without quantisation or a capacity for each expert."""

    schema = (
        "npu_moe_init_routing_v2(Tensor x, Tensor expert_idx, *, Tensor? scale=None,"
        " Tensor? offset=None, int active_num=-1, int expert_capacity=-1, int expert_num=-1,"
        " int drop_pad_mode=0, int expert_tokens_num_type=0, bool expert_tokens_num_flag=False,"
        " int quant_mode=-1, int[2] active_expert_range=[], int row_idx_type=0,"
        " int? x_dtype=None) -> (Tensor, Tensor, Tensor, Tensor)"
    )
    unsupported = ("scale", "offset", "expert_capacity", "drop_pad_mode", "quant_mode", "x_dtype")

    def check(self, a: Arguments) -> None:
        _check_choices("x", a.x, "expert_idx", a.expert_idx)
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
        expanded[: len(kept)] = a.x[kept // _topk(a.expert_idx)]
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


def _gather_slots(rows: Tensor, sorted_indices: Tensor, topk: int) -> Tensor:
    """Return [tokens, topk, hidden], widened, with zeros for dropped slots."""
    slot_count = len(sorted_indices)
    require(
        ((sorted_indices >= 0) & (sorted_indices < max(slot_count, len(rows)))).all(),
        "sorted_indices is out of range: pass the second result of npu_moe_token_permute",
    )
    if len(rows) < slot_count:
        rows = torch.nn.functional.pad(rows, (0, 0, 0, slot_count - len(rows)))
    return widen(rows.index_select(0, sorted_indices)).view(slot_count // topk, topk, rows.shape[1])


def _check_choices(tokens_name: str, tokens: Tensor, name: str, choices: Tensor) -> None:
    require_rank(tokens_name, tokens, 2)
    require_rank(name, choices, 1, 2)
    require_integers(**{name: choices})
    require(
        choices.shape[0] == tokens.shape[0] and _topk(choices) > 0,
        f"{name} must choose experts for each of the {tokens.shape[0]} tokens, "
        f"but has shape {list(choices.shape)}",
    )


def _check_unpermute(a: Arguments) -> None:
    require_floating(permuted_tokens=a.permuted_tokens, probs=a.probs)
    require_integers(sorted_indices=a.sorted_indices)
    require_rank("permuted_tokens", a.permuted_tokens, 2)
    require_rank("sorted_indices", a.sorted_indices, 1)
    if a.probs is not None:
        require_rank("probs", a.probs, 2)
        require(_topk(a.probs) > 0, "probs must have at least one column")
        require_shape("sorted_indices", a.sorted_indices, (a.probs.numel(),))


def _topk(per_slot: Tensor | None) -> int:
    return 1 if per_slot is None or per_slot.dim() == 1 else per_slot.shape[1]


def _merged_shape(a: Arguments) -> tuple[int, int]:
    tokens = a.sorted_indices if a.probs is None else a.probs
    return tokens.shape[0], a.permuted_tokens.shape[1]


def _kept_rows(a: Arguments) -> Any:
    """A positive `num_out_tokens` is a cap, and a negative one counts back from the end."""
    wanted, slots = a.num_out_tokens or 0, a.indices.numel()
    return min(wanted, slots) if wanted > 0 else slots + wanted


def _active_rows(a: Arguments) -> Any:
    slots = a.expert_idx.numel()
    return min(a.active_num, slots) if a.active_num > 0 else slots


def _active_experts(a: Arguments) -> tuple[int, int]:
    require(len(a.active_expert_range) in (0, 2), "active_expert_range must be [first, end]")
    first, end = a.active_expert_range or (0, a.expert_num)
    return first, end


OPERATORS = (
    TokenPermute(),
    TokenPermuteGrad(),
    TokenUnpermute(),
    TokenUnpermuteGrad(),
    InitRouting(),
)
