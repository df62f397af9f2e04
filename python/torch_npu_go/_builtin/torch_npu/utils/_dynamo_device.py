"""Tells dynamo which names are the NPU's streams, events, queries and backends."""

import inspect
from typing import Any

import torch
from torch._dynamo import device_interface, trace_rules, variables
from torch._dynamo.backends import registry
from torch._dynamo.variables import torch as torch_variables
from torch._dynamo.variables.base import VariableTracker
from torch._dynamo.variables.constant import ConstantVariable

from ..npu import _devices, _utils, graphs, streams
from ..npu.amp import autocast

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


class NpuInterface(device_interface.DeviceInterface):
    device: Any = _utils.device
    Event: Any = streams.Event
    Stream: Any = streams.Stream

    class Worker:
        set_device = staticmethod(_devices.set_device)
        current_device = staticmethod(_utils.current_device)
        get_device_properties = staticmethod(_devices.get_device_properties)

    current_device: Any = staticmethod(_utils.current_device)
    current_stream: Any = staticmethod(streams.current_stream)
    device_count: Any = staticmethod(_devices.device_count)
    get_compute_capability: Any = staticmethod(_devices.get_device_name)
    get_device_properties: Any = staticmethod(_devices.get_device_properties)
    is_available: Any = staticmethod(_devices.is_available)
    is_bf16_supported: Any = staticmethod(_devices.is_bf16_supported)
    set_device: Any = staticmethod(_devices.set_device)
    set_stream: Any = staticmethod(streams.set_stream)
    stream: Any = staticmethod(streams.stream)
    synchronize: Any = staticmethod(_devices.synchronize)

    @staticmethod
    def _set_stream_by_id(stream_id: int, device_index: int, device_type: int) -> None:
        streams.set_stream(torch.Stream(stream_id, device_index, device_type))


def _register_interface() -> None:
    device_interface.register_interface_for_device("npu", NpuInterface)
    # Under the CUDA mapping two interfaces hold our functions, and dynamo believes the first.
    interfaces = device_interface.device_interfaces
    for name in [name for name in interfaces if name != "npu"]:
        interfaces[name] = interfaces.pop(name)


def _register_functions() -> None:
    for name in ("current_device", "current_stream", "set_stream", "stream"):
        rules: Any = trace_rules.manual_torch_name_rule_map
        rules[f"torch_npu.npu.{name}"] = torch_variables.TorchInGraphFunctionVariable
    # These lead only to foreign code, and dynamo warns of each step that it takes into them.
    for module in ("_torch_npu_go.core", "torch_npu_go._builtin.bridge.shim"):
        trace_rules.add(module)
    trace_rules.get_torch_obj_rule_map.cache_clear()
    torch_variables.TorchInGraphFunctionVariable._get_handlers.cache_clear()
    tables: Any = torch_variables
    tables.constant_fold_functions.update(dict.fromkeys(_QUERIES))
    # The current device is a constant only until it is changed, so it needs a guard.
    tables.constant_fold_functions_need_guards[_utils.current_device] = None


def _register_autocast() -> None:
    """Trace our autocast as torch's own, since older versions of dynamo know no subclass of it."""
    classes: Any = variables.UserDefinedClassVariable
    construct = classes.call_function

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

    classes.call_function = call_function


def _run_op_by_op(graph: torch.fx.GraphModule, inputs: list[torch.Tensor], **_: Any) -> Any:
    return registry.lookup_backend("aot_eager")(graph, inputs)


_register_interface()
_register_functions()
_register_autocast()
for _name in _VENDORS_BACKENDS:
    registry.register_backend(_run_op_by_op, _name)
