"""The base classes of streams and events: torch's own, where it has them.

torch 2.0 has no generic event, and its streams are bare ids. There, every wait is a wait for the
whole device, which orders at least as much as was asked.
"""

from typing import TYPE_CHECKING, Any

import torch

from torch_npu_go._builtin.bridge import shim
from torch_npu_go._compat import ON_TORCH_2_0

# c10::DeviceType::PrivateUse1, which serialised models fix for ever.
DEVICE_TYPE = 20

if TYPE_CHECKING or not ON_TORCH_2_0:
    StreamBase = torch.Stream
    EventBase = torch.Event
else:

    class StreamBase(torch.Stream):
        def __hash__(self) -> int:
            return hash((self.stream_id, self.device_index))

        def query(self) -> bool:
            return True

        def synchronize(self) -> None:
            shim.synchronize(self.device_index)

    class EventBase:
        def __new__(cls, device: str, **flags: bool) -> Any:
            return super().__new__(cls)

        def record(self, stream: torch.Stream) -> None:
            self.device = stream.device

        def wait(self, stream: torch.Stream) -> None:
            self.synchronize()

        def query(self) -> bool:
            return True

        def synchronize(self) -> None:
            if hasattr(self, "device"):
                shim.synchronize(self.device.index)


__all__ = ["DEVICE_TYPE", "EventBase", "StreamBase"]
