"""What importing the vendor's `torch_npu`, or its test tools, puts into torch."""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from types import ModuleType

import torch_npu
from _torch_npu_go.import_hooks import when_imported
from torch_npu.utils.collect_env import get_cann_version

from ..._slot import Slot

cann = get_cann_version()


@contextlib.contextmanager
def scale_on_npu(constructor: Slot) -> Iterator[None]:
    function = inspect.unwrap(constructor.get())
    defaults = function.__defaults__
    function.__defaults__ = tuple("npu" if value == "cuda" else value for value in defaults)
    try:
        yield
    finally:
        function.__defaults__ = defaults


def run_tests_for_cuda(_: Slot) -> contextlib.AbstractContextManager[None]:
    return _holding_once_imported(
        "torch.testing._internal.common_utils", "TEST_CUDA", lambda _: torch_npu.npu.is_available()
    )


def treat_npu_as_cuda(_: Slot) -> contextlib.AbstractContextManager[None]:
    return _holding_once_imported(
        "torch.testing._internal.common_device_type", "onlyCUDA", lambda it: it.onlyPRIVATEUSE1
    )


@contextlib.contextmanager
def _holding_once_imported(
    module: str, name: str, value: Callable[[ModuleType], object]
) -> Iterator[None]:
    """For a change that waits for two modules. Its row waits for the other."""
    is_wanted = True

    def hold(imported: ModuleType) -> None:
        if is_wanted:
            undo.enter_context(Slot(imported, name).holding(value(imported)))

    with contextlib.ExitStack() as undo:
        when_imported(module, hold)
        try:
            yield
        finally:
            is_wanted = False
