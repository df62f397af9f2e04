"""Finds a plan's parameters, gradients and optimizer state, and tells Go their addresses.

It keeps no tensor alive and hooks no module, since either would change what is being measured.
"""

import gc
import weakref
from collections.abc import Iterable, Iterator

import torch

from _torch_npu_go import core

from . import shim

# Where a parameter keeps its shard under ZeRO-3 and FSDP1, and its gradient under Megatron.
_SHARDS = ("ds_tensor", "_local_shard")
_GRADIENTS = ("main_grad", "_saved_grad_shard")

_optimizers: "weakref.WeakSet[torch.optim.Optimizer]" = weakref.WeakSet()
_has_seen_forward = False
_has_seen_step_begin = False


def note_forward() -> None:
    """A job that takes no step may have dropped its model by the time that it ends."""
    global _has_seen_forward
    if not _has_seen_forward:
        _has_seen_forward = True
        count_modules()


def before_step(optimizer: torch.optim.Optimizer, *_: object) -> None:
    """One whole step may be made of many optimizers' steps."""
    global _has_seen_step_begin
    if not _has_seen_step_begin:
        _has_seen_step_begin = True
        count_modules()
    _optimizers.add(optimizer)
    _count_optimizer(optimizer)


def after_step() -> None:
    global _has_seen_step_begin
    _has_seen_step_begin = False
    for optimizer in list(_optimizers):
        _count_optimizer(optimizer)


def count_modules() -> None:
    # isinstance would wake lazy modules and proxies.
    modules = [one for one in gc.get_objects() if issubclass(type(one), torch.nn.Module)]
    parameters = [p for m in modules for p in vars(m).get("_parameters", {}).values()]
    _assign(
        parameters=[*parameters, *_attributes(parameters, _SHARDS)],
        gradients=_gradients(parameters),
        other_lasting=(b for m in modules for b in vars(m).get("_buffers", {}).values()),
    )


def _count_optimizer(optimizer: torch.optim.Optimizer) -> None:
    """Those of its parameters that no module has are master copies."""
    stepped = [p for group in optimizer.param_groups for p in group["params"]]
    _assign(optimizer_state=[stepped, optimizer.state], gradients=_gradients(stepped))


def _attributes(parameters: Iterable[object], names: Iterable[str]) -> Iterator[object]:
    return (getattr(p, "__dict__", {}).get(name) for p in parameters for name in names)


def _gradients(parameters: Iterable[torch.Tensor | None]) -> Iterator[object]:
    yield from (p.grad for p in parameters if p is not None and p.is_leaf)
    yield from _attributes(parameters, _GRADIENTS)


def _assign(**by_role: Iterable[object]) -> None:
    if shim.is_started() and not shim.is_in_bad_fork():
        with torch._C.DisableTorchFunction():
            found = {role: list(_addresses(list(held))) for role, held in by_role.items()}
        core.call("assign_roles", **found)


def _addresses(held: object) -> Iterator[int]:
    if isinstance(held, dict):
        held = list(held.values())
    elif isinstance(held, torch.Tensor) and hasattr(held, "__tensor_flatten__"):
        held = [getattr(held, name) for name in held.__tensor_flatten__()[0]]
    if isinstance(held, (list, tuple)):
        for inner in held:
            yield from _addresses(inner)
    elif isinstance(held, torch.Tensor):
        yield shim.storage_address(held)
