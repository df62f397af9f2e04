"""Go aborts the process if it lacks address space as it starts, so this is asked first."""

import mmap
import resource

# As ROOM_TO_START in pyext/gate.c.
_ROOM_TO_START = 1408 << 20


def require_room() -> None:
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit == resource.RLIM_INFINITY:
        return
    try:
        mmap.mmap(-1, _ROOM_TO_START, flags=mmap.MAP_PRIVATE, prot=0).close()
    except OSError:
        raise ImportError(
            f"torch_npu_go needs {_ROOM_TO_START >> 20} MiB of free address space to load, and "
            f"less is left of the {limit >> 20} MiB that `ulimit -v` allows. Raise the limit: "
            "little of that space is ever backed by memory."
        ) from None
