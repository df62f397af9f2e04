"""Lets the NPU into torch's higher-order ops, which list the devices that they know."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._C import DispatchKey
from torch.utils._pytree import tree_leaves

from ._engine.slots import Slot, load

_AUTOCAST = DispatchKey.AutocastPrivateUse1


def save_npu_state(operator: Slot) -> contextlib.AbstractContextManager[None]:
    def run(card: torch.device, op: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return load("torch.npu:get_rng_state")(card), op(*args, **kwargs)

    return _serving_npu(operator.get(), run)


def replay_npu_state(operator: Slot) -> contextlib.AbstractContextManager[None]:
    def run(
        card: torch.device, state: Any, op: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        set_state = load("torch.npu:set_rng_state")
        current = load("torch.npu:get_rng_state")(card)
        set_state(state.cpu(), card)
        try:
            return op(*args, **kwargs)
        finally:
            set_state(current, card)

    return _serving_npu(operator.get(), run)


@contextlib.contextmanager
def _serving_npu(operator: Any, run: Callable[..., Any]) -> Iterator[None]:
    if DispatchKey.PrivateUse1 in operator.py_kernels:  # the vendor has seen to it
        yield
        return
    select = operator.py_kernels[DispatchKey.BackendSelect]

    def select_npu_too(*args: Any, **kwargs: Any) -> Any:
        card = _card_of(args, kwargs)
        return select(*args, **kwargs) if card is None else run(card, *args, **kwargs)

    with _holding_kernel(operator, DispatchKey.BackendSelect, select_npu_too):
        yield


def _card_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> torch.device | None:
    if kwargs.get("device"):
        devices = [torch.device(kwargs["device"])]
    else:
        devices = [leaf.device for leaf in tree_leaves(args) if isinstance(leaf, torch.Tensor)]
    return next((device for device in devices if device.type == "npu"), None)


@contextlib.contextmanager
def _holding_kernel(operator: Any, key: DispatchKey, kernel: Callable[..., Any]) -> Iterator[None]:
    kernels = Slot(operator, "py_kernels").holding({**operator.py_kernels, key: kernel})
    keys = Slot(operator, "non_fallthrough_keys").holding(operator.non_fallthrough_keys.add(key))
    operator._dispatch_cache.clear()
    try:
        with kernels, keys:
            yield
    finally:
        operator._dispatch_cache.clear()


@contextlib.contextmanager
def pass_through_autocast(defaults: Slot) -> Iterator[None]:
    """The list serves the ops that are made from now on."""
    with contextlib.ExitStack() as undo:
        undo.enter_context(defaults.holding([*defaults.get(), _AUTOCAST]))
        for operator in torch._ops._higher_order_ops.values():
            if _AUTOCAST not in operator.py_kernels:
                remaining = operator.non_fallthrough_keys.remove(_AUTOCAST)
                undo.enter_context(Slot(operator, "non_fallthrough_keys").holding(remaining))
        yield


def autocast_as_on_cuda(slot: Slot) -> contextlib.AbstractContextManager[None]:
    operator = slot.get()
    cast = operator.py_kernels.get(DispatchKey.AutocastCUDA)
    if cast is None or _AUTOCAST in operator.py_kernels:
        return contextlib.nullcontext()

    def cast_once(*args: Any, **kwargs: Any) -> Any:
        with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(_AUTOCAST)):
            return cast(*args, **kwargs)

    return _holding_kernel(operator, _AUTOCAST, cast_once)


def accept_npu(original: Callable[..., None]) -> Callable[..., None]:
    def validate(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> None:
        if query.device.type != "npu":
            original(query, key, value)

    return validate
