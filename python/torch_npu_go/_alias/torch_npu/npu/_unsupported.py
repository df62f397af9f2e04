"""The one error for what the built-in NPU cannot do. docs/device.md lists these names."""

from typing import NoReturn

from ..utils._error_code import ErrCode, pta_error

_SHARING = "its memory and events are private to one process"

REASONS = {
    "Event.ipc_handle": _SHARING,
    "Event.from_ipc_handle": _SHARING,
    "ExternalEvent.wait before record": "kernels run as they are called, so none can be held back",
}


def refuse(name: str) -> NoReturn:
    raise NotImplementedError(
        f"torch.npu.{name} is not supported by the built-in NPU: {REASONS[name]}."
        + pta_error(ErrCode.NOT_SUPPORT)
    )
