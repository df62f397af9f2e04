"""`torch.npu`: the vendor's names, each from the module that does its job."""

# ruff: noqa: F401, F403

from typing import Any

from .._lazy import submodule
from . import _runtime, amp, random
from ._devices import (
    can_device_access_peer,
    device_count,
    device_of,
    get_device_capability,
    get_device_name,
    get_device_properties,
    is_available,
    is_bf16_supported,
    set_device,
    synchronize,
)
from ._runtime import _is_in_bad_fork, _lazy_call, _lazy_init, init, is_initialized
from ._utils import _get_device_index, current_device, device
from .autocast_utils import *
from .random import *
from .random import _get_generator, _get_rng_state_offset, _set_rng_state_offset
from .streams import (
    Event,
    ExternalEvent,
    ExternalStream,
    Stream,
    StreamContext,
    SyncLaunchStream,
    current_stream,
    default_stream,
    set_stream,
    stream,
)


def __getattr__(name: str) -> Any:
    # Start-up rebinds these two.
    if name in ("default_generators", "_initialized"):
        return getattr(_runtime, name)
    return submodule(__name__, name)
