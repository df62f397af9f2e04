"""The profilers, and NVTX."""

import threading
from collections.abc import Callable
from typing import Any, NoReturn

from ._engine import arguments
from ._engine.slots import load

_SUCCESS = 0  # cudaSuccess


def autograd_profile(original: Callable[..., None]) -> Callable[..., None]:
    def initialize(self: object, *args: Any, **kwargs: Any) -> None:
        device = "cuda" if kwargs.pop("use_cuda", False) else kwargs.pop("use_device", None)
        original(self, *args, **{**kwargs, "use_device": arguments.device_type(device)})

    return initialize


class _Nvtx(threading.local):
    """What `torch.cuda.nvtx` calls in C. Each thread has its own stack of ranges."""

    def __init__(self) -> None:
        self._open: list[int] = []

    def markA(self, message: str) -> None:
        load("torch.npu:mstx.mark")(message)

    def rangeStartA(self, message: str) -> int:
        return int(load("torch.npu:mstx.range_start")(message))

    def rangeEnd(self, handle: int) -> None:
        load("torch.npu:mstx.range_end")(handle)

    def rangePushA(self, message: str) -> int:
        self._open.append(self.rangeStartA(message))
        return len(self._open) - 1

    def rangePop(self) -> int:
        if not self._open:
            return -1  # as NVTX reports a pop too many
        self.rangeEnd(self._open.pop())
        return len(self._open)


nvtx = _Nvtx()


class _Cudart:
    """The two calls of CUDA's runtime that only bracket what an outside profiler records."""

    def cudaProfilerStart(self) -> int:
        nvtx.markA("cudaProfilerStart")
        return _SUCCESS

    def cudaProfilerStop(self) -> int:
        nvtx.markA("cudaProfilerStop")
        return _SUCCESS

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"torch.cuda.cudart().{name} is unsupported on an NPU, where only cudaProfilerStart "
            "and cudaProfilerStop are mapped. Use the functions of torch.cuda instead."
        )


def cudart() -> _Cudart:
    return _Cudart()


def start(_: object) -> Callable[[], None]:
    return lambda: nvtx.markA("cudaProfilerStart")


def stop(_: object) -> Callable[[], None]:
    return lambda: nvtx.markA("cudaProfilerStop")


def check_error(original: Callable[[int], None]) -> Callable[[int], None]:
    return lambda res: None if res == _SUCCESS else original(res)
