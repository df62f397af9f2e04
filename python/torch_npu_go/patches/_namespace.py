"""The parts of `torch.cuda` that cannot simply be `torch.npu`'s."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from .._compat import compile_time_constant
from ._engine.slots import NOTHING, Slot, load

# The first capability with bfloat16, which is what scripts mostly want to know.
_CAPABILITY = 8, 0


def _npu(name: str) -> Any:
    return load(f"torch.npu:{name}")


class DeviceProperties:
    """An NPU's properties, with CUDA's own fields filled in as for capability 8.0."""

    major, minor = _CAPABILITY
    warp_size = 32
    is_integrated = is_multi_gpu_board = 0
    max_threads_per_multi_processor = 2048
    regs_per_multiprocessor = 65536

    def __init__(self, npu_properties: Any) -> None:
        self._npu_properties = npu_properties

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_npu_properties"), name)

    def __repr__(self) -> str:
        return f"{repr(self._npu_properties)[:-1]}, major={self.major}, minor={self.minor})"


def get_device_capability(device: Any = None) -> tuple[int, int]:
    _npu("get_device_properties")(device)  # refuses a device that does not exist
    return _CAPABILITY


def get_device_properties(_: object) -> Callable[..., DeviceProperties]:
    return lambda device=None: DeviceProperties(_npu("get_device_properties")(device))


def get_device_name(_: object) -> Callable[..., str]:
    return compile_time_constant(lambda device=None: _npu("get_device_name")(device))


def can_device_access_peer(_: object) -> Callable[..., bool]:
    return lambda device, peer_device: _npu("can_device_access_peer")(device, peer_device)


def memory_snapshot(_: object) -> Callable[..., Any]:
    def snapshot(mempool_id: Any = None, include_traces: bool = True) -> Any:
        # The segments are the same either way: leaving traces out only saves time on CUDA.
        return _npu("memory_snapshot")(*([] if mempool_id is None else [mempool_id]))

    return snapshot


def use_mem_pool(original: object) -> Any:
    ours = _npu("use_mem_pool")
    # Dynamo looks inside it: for a method where CUDA's is a class, and else for `__wrapped__`.
    return ours if isinstance(original, type) else lambda pool, device=None: ours(pool, device)


def exchange_device(_: object) -> Callable[[int], int]:
    def exchange(device: int) -> int:
        if device < 0:
            return -1
        previous = _npu("current_device")()
        _npu("set_device")(device)
        return int(previous)

    return exchange


def get_stream_from_external(_: object) -> Callable[..., Any]:
    return lambda data_ptr, device=None: _npu("ExternalStream")(data_ptr, device)


@contextlib.contextmanager
def forward_look_ups(generators: Slot) -> Iterator[None]:
    """Find the default generators, and the public names that only `torch.npu` has, there."""
    fallback = Slot(generators.owner, "__getattr__")
    earlier = vars(generators.owner).get("__getattr__")

    def look_up(name: str) -> Any:
        if name == generators.name or name in _npu("__all__"):
            return _npu(name)
        if earlier is None:
            raise AttributeError(f"module 'torch.cuda' has no attribute {name!r}")
        return earlier(name)

    with fallback.holding(look_up), generators.holding(NOTHING):
        yield
