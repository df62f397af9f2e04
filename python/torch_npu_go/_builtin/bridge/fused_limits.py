"""Puts each call of a fused op to the limits in npucore/limits."""

import functools
from collections.abc import Mapping
from typing import Any

import torch

from _torch_npu_go import core

from . import findings, shim

# Arguments of limits.FusedCall: a field, the argument's name and its value.
_Facts = tuple[tuple[str, str, object], ...]


def judge(op: str, arguments: Mapping[str, Any]) -> None:
    facts: list[tuple[str, str, object]] = []
    for name in _arguments_that_count(op):
        value = arguments[name]
        if isinstance(value, torch.Tensor):
            facts += ("shapes", name, value.shape), ("dtypes", name, str(value.dtype))
        elif isinstance(value, str):
            facts.append(("texts", name, value))
        else:
            facts.append(("numbers", name, len(value) if isinstance(value, list) else value))
    breach = _breach(op, tuple(facts)) if facts else ""
    if breach and (error := findings.report("shape", detail=breach)):
        raise RuntimeError(error)


class PartsUnjudged:
    """A card has one kernel for a fused op, so the limits of the ops inside ours do not apply."""

    def __enter__(self) -> None:
        self._outer = shim.set_unjudged(True)

    def __exit__(self, *_: object) -> None:
        shim.set_unjudged(self._outer)


@functools.cache
def _arguments_that_count(op: str) -> list[str]:
    return core.call("fused_op_arguments", op=op) or []


@functools.lru_cache(maxsize=4096)
def _breach(op: str, facts: _Facts) -> str:
    call: dict[str, dict[str, object]] = {}
    for field, name, value in facts:
        call.setdefault(field, {})[name] = value
    return str(core.call("fused_op_breach", op=op, **call))
