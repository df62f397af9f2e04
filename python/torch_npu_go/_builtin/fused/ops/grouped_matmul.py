"""Many matrix products in one call: `x[g] @ weight[g] + bias[g]` for each group g."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..base import (
    Arguments,
    Operator,
    Random,
    Sample,
    Unsupported,
    require,
    require_floating,
    require_integers,
    require_one_of,
    require_rank,
    require_same_dtype,
    require_shape,
    sample,
    widen,
)
from ._activation import fast_gelu

_UNGROUPED, _BY_ROWS, _BY_INNER = -1, 0, 2
_RUNNING_TOTALS, _SIZES, _INDEXED_SIZES = 0, 1, 2
_ACTIVATIONS: dict[int, Callable[[Tensor], Tensor]] = {
    0: lambda y: y,
    1: functional.relu,
    2: lambda y: functional.gelu(y, approximate="tanh"),
    4: fast_gelu,
    5: functional.silu,
}
# One overload takes its dtype as an `int`, which is c10::ScalarType's number for it.
_DTYPE_NUMBERS = {5: torch.float16, 6: torch.float32, 15: torch.bfloat16}

_OPERANDS = (
    "Tensor[] x, Tensor[] weight, *, Tensor[]? bias=None, Tensor[]? scale=None,"
    " Tensor[]? offset=None, Tensor[]? antiquant_scale=None, Tensor[]? antiquant_offset=None,"
    " Tensor[]? per_token_scale=None"
)
_MODES = (
    "Tensor[]? activation_input=None, Tensor[]? activation_quant_scale=None,"
    " Tensor[]? activation_quant_offset=None, int? split_item=0, int? group_type=None,"
    " int? group_list_type=0, int? act_type=0"
)
_QUANTISATION = (
    "scale",
    "offset",
    "antiquant_scale",
    "antiquant_offset",
    "per_token_scale",
    "activation_input",
    "activation_quant_scale",
    "activation_quant_offset",
)


class _GroupedMatmul(Operator):
    def check(self, a: Arguments) -> None:
        require(a.x and a.weight, "x and weight must each hold at least one tensor")
        require_one_of("split_item", a.split_item or 0, (0, 1, 2, 3))
        require_one_of("group_list_type", a.group_list_type or 0, (0, 1, 2))
        require_one_of("act_type", a.act_type or 0, tuple(_ACTIVATIONS))
        operands = {f"x[{i}]": x for i, x in enumerate(a.x)}
        operands |= {f"weight[{i}]": weight for i, weight in enumerate(a.weight)}
        require_floating(**operands)
        require_same_dtype(**operands)
        _output_dtype(a)
        if a.group_type == _BY_INNER:
            _check_inner_groups(a)
        else:
            _check_row_groups(a)

    def fake(self, a: Arguments) -> list[Tensor]:
        x, width = a.x[0], a.weight[0].shape[-1]
        shapes: list[tuple[int, ...]]
        if a.group_type == _BY_INNER:
            shapes = [(len(a.group_list), x.shape[0], width)]
        elif _single_output(a):
            shapes = [(sum(x.shape[0] for x in a.x), width)]
        else:
            shapes = [(*x.shape[:-1], weight.shape[-1]) for x, weight, _ in _row_groups(a)]
        return [x.new_empty(shape, dtype=_output_dtype(a)) for shape in shapes]

    def compute(self, a: Arguments) -> list[Tensor]:
        activation, dtype = _ACTIVATIONS[a.act_type or 0], _output_dtype(a)

        def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
            y = widen(x) @ widen(weight)
            return activation(y if bias is None else y.add_(bias)).to(dtype).contiguous()

        if a.group_type == _BY_INNER:
            x, weight = a.x[0], a.weight[0]
            return [torch.stack([product(x[:, s], weight[s]) for _, s in _spans(a, x.shape[1])])]
        products = [product(*group) for group in _row_groups(a)]
        if not _single_output(a):
            return products
        # Rows after the last group, which a card leaves unwritten, are zero.
        spare = sum(map(len, a.x)) - sum(map(len, products))
        return [torch.cat([*products, products[0].new_zeros(spare, products[0].shape[1])])]

    def flops(self, a: Arguments) -> int:
        if a.group_type == _BY_INNER or _single_output(a):
            return int(2 * sum(x.numel() for x in a.x) * a.weight[0].shape[-1])
        return sum(2 * x.numel() * weight.shape[-1] for x, weight, _ in _row_groups(a))


class GroupedMatmul(_GroupedMatmul):
    """A matrix product for each group of rows."""

    schema = (
        f"npu_grouped_matmul({_OPERANDS}, Tensor? group_list=None, {_MODES},"
        " int[]? tuning_config=None, int? output_dtype=None, int? x_dtype=None,"
        " int? weight_dtype=None, int? scale_dtype=None, int? per_token_scale_dtype=None)"
        " -> Tensor[]"
    )
    unsupported = (
        *_QUANTISATION,
        "x_dtype",
        "weight_dtype",
        "scale_dtype",
        "per_token_scale_dtype",
    )
    unsupported_cases = "`group_type=2` with several inputs or outputs"

    def check(self, a: Arguments) -> None:
        require_one_of("group_type", a.group_type, (_UNGROUPED, _BY_ROWS, _BY_INNER))
        if a.group_list is not None:
            require_integers(group_list=a.group_list)
            pairs = (2,) if a.group_list_type == _INDEXED_SIZES else ()
            require_rank("group_list", a.group_list, 1 + len(pairs))
            require_shape("group_list", a.group_list, (a.group_list.shape[0], *pairs))
        super().check(a)

    def samples(self, rand: Random) -> Iterator[Sample]:
        ends = torch.tensor([2, 5])
        yield sample([rand(5, 4)], [rand(2, 4, 3)], group_list=ends, group_type=0, split_item=2)
        yield sample([rand(4, 5)], [rand(5, 3)], group_list=ends, group_type=2, split_item=2)


class GroupedMatmulByList(_GroupedMatmul):
    """The same, with `group_list` as a Python list."""

    schema = (
        f"npu_grouped_matmul.List({_OPERANDS}, int[]? group_list=None, {_MODES},"
        " ScalarType? output_dtype=None) -> Tensor[]"
    )
    unsupported = (*_QUANTISATION, "group_list_type")

    def check(self, a: Arguments) -> None:
        require_one_of("group_type", a.group_type, (None, _UNGROUPED, _BY_ROWS))
        super().check(a)

    def samples(self, rand: Random) -> Iterator[Sample]:
        yield sample([rand(5, 4)], [rand(4, 3), rand(4, 2)], group_list=[2, 5])


def _check_inner_groups(a: Arguments) -> None:
    if len(a.x) > 1 or len(a.weight) > 1 or not _single_output(a):
        raise Unsupported("group_type=2 with several inputs or outputs")
    require(not a.bias, "group_type=2 takes no bias")
    require(a.group_list is not None and len(a.group_list), "group_type=2 needs group_list")
    require(a.group_list_type != _INDEXED_SIZES, "group_list_type=2 needs group_type=0")
    require_rank("x[0]", a.x[0], 2)
    require_shape("weight[0]", a.weight[0], (a.x[0].shape[1], a.weight[0].shape[-1]))


def _check_row_groups(a: Arguments) -> None:
    weights, biases = _per_group(a.weight, 2), _per_group(a.bias or [], 1)
    count = len(weights)
    require(count, "weight holds no matrix")
    require(len(biases) in (0, count), f"there are {count} weights but {len(biases)} biases")
    require(len(a.x) in (1, count), f"there are {count} weights but {len(a.x)} tensors in x")
    if a.group_list is None:
        require(len(a.x) == count, f"group_list must share x among the {count} weights")
    else:
        given = len(a.group_list)
        require(given == count, f"there are {count} weights but {given} entries in group_list")
    for group, weight in enumerate(weights):
        x = a.x[group % len(a.x)]
        whole = a.group_list is None and not _single_output(a)
        require_rank("each tensor in x", x, *(range(2, 7) if whole else (2,)))
        width = (weights[0] if _single_output(a) else weight).shape[-1:]
        require_shape(f"the weight of group {group}", weight, (x.shape[-1], *width))
        if biases:
            require_shape(f"the bias of group {group}", biases[group], width)


def _row_groups(a: Arguments) -> list[tuple[Tensor, Tensor, Tensor | None]]:
    weights = _per_group(a.weight, 2)
    biases = _per_group(a.bias, 1) if a.bias else [None] * len(weights)
    if a.group_list is None:
        return list(zip(a.x, weights, biases, strict=True))
    x = a.x[0] if len(a.x) == 1 else torch.cat(a.x)
    spans = _spans(a, x.shape[0])
    require(
        len(a.x) == 1 or [rows.stop - rows.start for _, rows in spans] == [len(x) for x in a.x],
        "group_list must agree with the number of rows of each tensor in x",
    )
    return [(x[rows], weights[group], biases[group]) for group, rows in spans]


def _spans(a: Arguments, length: int) -> list[tuple[int, slice]]:
    """Read `group_list`: each group's number, and its part of the dimension being split."""
    entries = a.group_list.tolist() if isinstance(a.group_list, Tensor) else a.group_list
    groups, ends = list(range(len(entries))), entries
    if a.group_list_type == _SIZES:
        ends = list(itertools.accumulate(entries))
    elif a.group_list_type == _INDEXED_SIZES:
        groups = [group for group, _ in entries]
        ends = list(itertools.accumulate(size for _, size in entries))
    bounds = list(itertools.pairwise([0, *ends]))
    require(
        all(start <= end <= length for start, end in bounds)
        and all(0 <= group < len(entries) for group in groups),
        f"group_list {entries} does not split {length} rows under "
        f"group_list_type={a.group_list_type or 0} (0: running totals, 1: sizes, 2: pairs)",
    )
    return [(group, slice(*bound)) for group, bound in zip(groups, bounds, strict=True)]


def _per_group(tensors: list[Tensor], rank: int) -> list[Any]:
    """One tensor with an extra leading dimension stands for a list."""
    if len(tensors) == 1 and tensors[0].dim() == rank + 1:
        return list(tensors[0].unbind())
    return tensors


def _single_output(a: Arguments) -> bool:
    return a.split_item in (2, 3)


def _output_dtype(a: Arguments) -> Any:
    if a.output_dtype is None:
        return a.x[0].dtype
    dtype = _DTYPE_NUMBERS.get(a.output_dtype, a.output_dtype)
    if dtype not in _DTYPE_NUMBERS.values():
        raise Unsupported(f"output_dtype={a.output_dtype}")
    return dtype
