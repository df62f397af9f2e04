"""The kernel that watches an aten op."""

from collections.abc import Callable
from typing import Any

import torch

from . import below, plans, ways
from .plans import Watch

# The vendor's gradient of matmul. It is refused as matmul is, and the CPU has no such op.
_MATMUL, _MATMUL_BACKWARD = "aten::matmul", "aten::matmul_backward"
_FUSED_ADAMW = "aten::_fused_adamw_"


def by_op(watches: list[Watch]) -> dict[str, list[Watch]]:
    """The watches of each overload that has a kernel on the card. The others are made of those."""
    by_stem: dict[str, list[Watch]] = {}
    for watch in watches:
        by_stem.setdefault(_stem(watch["op"]), []).append(watch)
    by_stem[_MATMUL_BACKWARD] = by_stem.get(_MATMUL, [])
    names = {
        *torch._C._dispatch_get_registrations_for_dispatch_key("PrivateUse1"),
        _MATMUL_BACKWARD,
    }
    return {name: by_stem[_stem(name)] for name in names if _stem(name) in by_stem}


def _stem(op: str) -> str:
    """The tables name one form of an op for all that share a rule. Go tells them apart later."""
    return op.partition(".")[0].rstrip("_")


def kernel(op: Any, watches: list[Watch]) -> Callable[..., Any]:
    pass_on, is_suspect = below.passing_on(op), _suspicion(op, watches)

    def watch(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        if keys.has(below.NPU) and is_suspect(args, kwargs):
            with below.plainly():
                result = _work_around(op, args, kwargs)
            if result is not NotImplemented:
                return result
        return pass_on(keys, args, kwargs)

    return watch


def _suspicion(op: Any, watches: list[Watch]) -> Callable[[Any, dict[str, Any]], bool]:
    always, strided = any(w["always"] for w in watches), any(w["strided"] for w in watches)
    compared = {name for watch in watches for name in watch["mixed"] or ()}
    rank = min((w["rank"] for w in watches if w["rank"]), default=0)
    tested = []
    for place, argument in enumerate(op._schema.arguments):
        bits, mixed = 0, argument.name in compared
        for watch in watches:
            bits |= watch["dtypes"].get(argument.name, 0) | watch["dtypes"].get(plans.ANY_TENSOR, 0)
        if "Tensor" in str(argument.type) and (bits or rank or mixed or strided):
            tested.append((place, argument.name, plans.dtypes_in(bits), mixed))

    def is_suspect(args: Any, kwargs: dict[str, Any]) -> bool:
        first = None
        for place, name, dtypes, mixed in tested:
            value = args[place] if place < len(args) else kwargs.get(name)
            for tensor in value if type(value) is list else (value,):
                if isinstance(tensor, torch.Tensor):
                    dtype = tensor.dtype
                    if mixed:
                        first = first or dtype
                    if (
                        dtype in dtypes
                        or (rank and tensor.dim() >= rank)
                        or (mixed and dtype is not first)
                        or (strided and not tensor.is_contiguous())
                    ):
                        return True
        return always

    return is_suspect


def _work_around(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if op.name() == _MATMUL_BACKWARD:
        return _gradients_of_matmul(*args)
    if not below.takes_numbers(op):
        args = below.with_numbers_as_tensors(args, below.tensor_places(op))
    call = ways.Call(op, args, kwargs)
    if any(t.layout is not torch.strided or t.is_nested for t in call.tensors()):
        return NotImplemented
    for plan in _plans_for(call):
        result = ways.BY_NAME[plan["way"]](call, plan)
        if result is not NotImplemented:
            plans.note(plan)
            return result
    return NotImplemented


def _plans_for(call: ways.Call) -> list[plans.Plan]:
    name = call.op.name()
    if name == _FUSED_ADAMW:
        # Its lists are long, and its rate is new at each step. They are judged in their turn.
        scaling = {key: call.values[key] for key in ("grad_scale", "found_inf")}
        if chosen := plans.choose(name, scaling):
            # Each way makes the host wait, which a capture refuses.
            return [] if plans.npu().is_current_stream_capturing() else chosen
    tags = {"pointwise": True} if torch.Tag.pointwise in call.op.tags else {}
    return plans.choose(name, call.values | tags, call.outs)


def _gradients_of_matmul(
    grad: torch.Tensor | None, left: torch.Tensor, right: torch.Tensor, wanted: list[bool]
) -> tuple[torch.Tensor | None, torch.Tensor | None]:
    """By two more products, each of which gets its own workaround."""
    if grad is None:
        return None, None
    rows, columns = left, right
    if right.dim() == 1:
        columns, grad = right.unsqueeze(-1), grad.unsqueeze(-1)
    if left.dim() == 1:
        rows, grad = left.unsqueeze(0), grad.unsqueeze(-2)
    elif columns.dim() == 2:  # as for a layer's weight, which must not be made for each entry
        rows, grad = rows.flatten(0, -2), grad.flatten(0, -2)
    return (
        (grad @ columns.mH).sum_to_size(rows.shape).reshape(left.shape) if wanted[0] else None,
        (rows.mH @ grad).sum_to_size(columns.shape).reshape(right.shape) if wanted[1] else None,
    )
