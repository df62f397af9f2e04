from collections.abc import Callable

NPU_ERROR_VALUE: int
NPU_ERROR_OUT_OF_MEMORY: int
NPU_ERROR_UNSUPPORTED: int
NPU_ERROR_DISTRIBUTED: int

class CoreError(Exception): ...

def call(name: str, arguments: str, /) -> str: ...
def gate_address() -> int: ...
def map_device_type(parsed: int, mapped: int, /) -> None: ...
def watch_tensors(key: int, lookout: int, /) -> None: ...
def intercept(
    target: object,
    handler: Callable[..., object] | None,
    keyword: str | None,
    values: tuple[object, ...],
    /,
) -> None: ...
