"""The NPU, as dynamo sees a device."""

from typing import Any

import torch
from torch._dynamo import device_interface

from ..npu import _devices, _utils, streams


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


# As it loads, because importing it may be what imports dynamo, which then finds it half made.
device_interface.register_interface_for_device("npu", NpuInterface)
# Under the CUDA mapping two interfaces hold our functions, and dynamo believes the first.
for _name in [name for name in device_interface.device_interfaces if name != "npu"]:
    device_interface.register_interface_for_device(
        _name, device_interface.device_interfaces.pop(_name)
    )
