"""Limits on the cores that a device or a stream may use. They are checked and remembered."""

from _torch_npu_go import core

from .._error_code import ErrCode, pta_error
from ._devices import checked_index
from ._runtime import _lazy_init
from .streams import Stream

_WHOLE_DEVICE = -1


def set_device_limit(device: int, cube_num: int = -1, vector_num: int = -1) -> None:
    """Limit a device's cores. As on a card, a process may do so once."""
    _limit(_device_scope(device), cube_num, vector_num)


def get_device_limit(device: int) -> dict[str, int]:
    return _current(_device_scope(device))


def set_stream_limit(stream: Stream, cube_num: int = -1, vector_num: int = -1) -> None:
    _limit(_stream_scope(stream), cube_num, vector_num)


def get_stream_limit(stream: Stream) -> dict[str, int]:
    return _current(_stream_scope(stream))


def reset_stream_limit(stream: Stream) -> None:
    core.call("reset_core_limit", **_stream_scope(stream))


def _device_scope(device: int) -> dict[str, int]:
    if isinstance(device, bool) or not isinstance(device, int):
        raise TypeError(
            f"device must be an int, but got {type(device).__name__}" + pta_error(ErrCode.TYPE)
        )
    return {"device": checked_index(device), "stream": _WHOLE_DEVICE}


def _stream_scope(stream: Stream) -> dict[str, int]:
    if stream is None:
        raise AssertionError("stream cannot be None" + pta_error(ErrCode.PARAM))
    if not isinstance(stream, Stream):
        raise AssertionError(
            f"stream should be torch_npu.npu.Stream, could not be {type(stream)}"
            + pta_error(ErrCode.TYPE)
        )
    return {"device": stream.device_index, "stream": stream.stream_id}


def _limit(scope: dict[str, int], cube_num: int, vector_num: int) -> None:
    _lazy_init()
    request = {"cube_core_num": cube_num, "vector_core_num": vector_num}
    core.call("limit_cores", **scope, request=request)


def _current(scope: dict[str, int]) -> dict[str, int]:
    _lazy_init()
    return dict(core.call("core_limit", **scope))
