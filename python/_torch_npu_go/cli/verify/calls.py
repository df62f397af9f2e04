"""Makes a small valid call of an aten op from its schema, with some arguments changed."""

from typing import Any

import torch

from .samples import BY_NAME, FLOATS, Tensor, sample_of
from .values import t

_BY_TYPE = {"int": 1, "float": 0.5, "number": 1, "bool": False}
# The plain forms of these start with a clone, which a rule of its own may refuse first.
_BEST_IN_PLACE = ("index_fill", "random", "uniform", "zero")


def call(op: str, /, **changes: torch.dtype | int) -> Any:
    """Each change gives an argument a dtype or a rank. Other floats take the first dtype."""
    overload, arguments = prepare(op, **changes)
    return overload(**arguments)


def prepare(op: str, /, **changes: torch.dtype | int) -> tuple[Any, dict[str, Any]]:
    key = op.removeprefix("aten::")
    sample = sample_of(key.partition(".")[0].removesuffix("_"))
    overload = _overload(key, set(changes))
    dtypes = [change for change in changes.values() if isinstance(change, torch.dtype)]
    ranks = [change for change in changes.values() if isinstance(change, int)]
    arguments = {}
    for argument in overload._schema.arguments:
        name, change = argument.name, changes.get(argument.name)
        if name in sample and (_holds_tensors(argument) or not isinstance(sample[name], Tensor)):
            value = sample[name]
        elif name == "device":
            value = torch.device("npu")
        elif argument.has_default_value() and change is None:
            continue
        else:
            value = _usual(argument, is_needed=change is not None)
        own = change if isinstance(change, torch.dtype) else None
        if own is not None and not _holds_tensors(argument):
            arguments[name] = own
        else:
            arguments[name] = _made(value, own, next(iter(dtypes), None), max(ranks, default=0))
    return overload, arguments


def _overload(key: str, needed: set[str]) -> Any:
    """The plainest overload that has these arguments, of the op or of its in-place form."""
    stem, _, chosen = key.partition(".")
    overloads = [
        getattr(packet, name)
        for packet in (getattr(torch.ops.aten, name, None) for name in (stem, f"{stem}_"))
        if packet is not None
        for name in packet.overloads()
        if chosen in ("", name)
    ]

    def fits(overload: Any) -> bool:
        schema = overload._schema
        is_dispatched = torch._C._dispatch_has_kernel(overload.name())  # else TorchScript's
        return is_dispatched and needed <= {argument.name for argument in schema.arguments}

    def plainness(overload: Any) -> tuple[bool, ...]:
        arguments = overload._schema.arguments
        return (
            any(argument.is_out for argument in arguments),
            (overload._schema.name == f"aten::{stem}") == (stem in _BEST_IN_PLACE),
            overload._overloadname not in ("default", "Tensor", "List"),
            not _holds_tensors(arguments[0]),
        )

    if fitting := list(filter(fits, overloads)):
        return min(fitting, key=plainness)
    raise AttributeError(f"torch {torch.__version__} has no aten::{key} with {sorted(needed)}")


def _holds_tensors(argument: Any) -> bool:
    return "Tensor" in str(argument.type)


def _usual(argument: Any, is_needed: bool) -> Any:
    kind = str(argument.type)
    if kind.startswith("Optional["):
        if not is_needed:
            return None
        kind = kind.removeprefix("Optional[")[:-1]
    is_list = kind.startswith("List[")
    kind = kind.removeprefix("List[").removesuffix("]")
    value = BY_NAME.get((kind, argument.name), _BY_TYPE.get(kind, Tensor(2, 2)))
    return [value] * (argument.N or 1) if is_list else value


def _made(value: Any, own: torch.dtype | None, common: torch.dtype | None, rank: int) -> Any:
    if isinstance(value, list):
        return [_made(item, own, common, rank) for item in value]
    if value is FLOATS:
        return common or torch.float32
    if not isinstance(value, Tensor):
        return value
    shape = (1,) * (rank - len(value.shape)) * value.grows + value.shape
    dtype = own or value.dtype or common or torch.float32
    if value.items is None:
        return t(*shape, dtype=dtype)
    return (
        torch.tensor(value.items)
        .expand(value.shape)
        .reshape(shape)
        .to(dtype)
        .contiguous()
        .to("npu")
    )
