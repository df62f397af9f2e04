"""Tells dynamo which names are the NPU's streams, queries and backends. It loads after dynamo."""

import contextlib
import importlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._dynamo import trace_rules
from torch._dynamo.backends import registry
from torch._dynamo.variables import torch as torch_variables
from torch._dynamo.variables.base import VariableTracker
from torch._dynamo.variables.constant import ConstantVariable

from torch_npu.npu import _devices, _utils, graphs
from torch_npu.npu.amp import autocast

from ..._slot import Slot
from .compiler import run_op_by_op
from .containers import holding_items

# Under the CUDA mapping these are also torch.cuda's names, which dynamo does not look inside.
_QUERIES = (
    _devices.can_device_access_peer,
    _devices.device_count,
    _devices.get_device_name,
    _devices.is_available,
    _devices.is_bf16_supported,
    _utils.current_device,
    graphs.is_current_stream_capturing,
)

# Their modes and options tune a card's compiler and its graph capture, so they change nothing.
_VENDORS_BACKENDS = ("npu", "npugraph_ex", "npugraphs")


def register() -> None:
    """The part for which dynamo has hooks."""
    importlib.import_module("torch_npu.utils._dynamo_device")
    for name in _VENDORS_BACKENDS:
        registry.register_backend(run_op_by_op, name)
    # These lead only to foreign code, and dynamo warns of each step that it takes into them.
    for module in ("_torch_npu_go.core", "torch_npu_go._builtin.bridge.shim"):
        trace_rules.add(module)


@contextlib.contextmanager
def keep_streams_in_graphs(rules: Slot) -> Iterator[None]:
    names = ("current_device", "current_stream", "set_stream", "stream")
    in_graph = torch_variables.TorchInGraphFunctionVariable
    with holding_items(rules.get(), {f"torch_npu.npu.{name}": in_graph for name in names}):
        _forget_derived_rules()
        yield
    _forget_derived_rules()


def _forget_derived_rules() -> None:
    trace_rules.get_torch_obj_rule_map.cache_clear()
    torch_variables.TorchInGraphFunctionVariable._get_handlers.cache_clear()


@contextlib.contextmanager
def fold_queries(folded: Slot) -> Iterator[None]:
    # The current device is a constant only until it is changed, so it needs a guard.
    guarded = folded.owner.constant_fold_functions_need_guards
    with (
        holding_items(folded.get(), dict.fromkeys(_QUERIES)),
        holding_items(guarded, {_utils.current_device: None}),
    ):
        yield


def trace_autocast(construct: Callable[..., Any]) -> Callable[..., Any]:
    def call_function(self: Any, tx: Any, args: Any, kwargs: Any) -> Any:
        if self.value is not autocast:
            return construct(self, tx, args, kwargs)
        bound = inspect.signature(autocast).bind(*args, **kwargs)
        bound.apply_defaults()
        options = {
            name: value if isinstance(value, VariableTracker) else ConstantVariable.create(value)
            for name, value in {"device_type": "npu", **bound.arguments}.items()
        }
        torchs = torch_variables.TorchCtxManagerClassVariable(torch.autocast)
        return torchs.call_function(tx, [], options)

    return call_function
