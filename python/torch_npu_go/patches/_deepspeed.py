"""DeepSpeed on NPUs."""

import contextlib
import functools
import importlib
import os
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from ._engine.slots import Slot

_CANN_VARIABLE = "ASCEND_HOME_PATH"
_VENDOR_LIBRARIES = ("-lascendcl", "-ltorch_npu")


def device(_: object) -> Callable[..., torch.device]:
    return lambda self, device_index=None: torch.device("npu", device_index)


def wait_for_step(post_step: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(post_step)
    def post_step_and_wait(*args: object, **kwargs: object) -> None:
        post_step(*args, **kwargs)
        npu = importlib.import_module("torch_npu").npu
        if npu.is_initialized():
            npu.current_stream().synchronize()

    return post_step_and_wait


@contextlib.contextmanager
def stand_in_for_cann(_: Slot) -> Iterator[None]:
    if _CANN_VARIABLE in os.environ:
        yield
        return
    # DeepSpeed searches the folder for a CANN version. Finding none, it builds without CANN.
    os.environ[_CANN_VARIABLE] = str(Path(__file__).parent)
    try:
        yield
    finally:
        os.environ.pop(_CANN_VARIABLE, None)


def link_without_cann(original: Callable[..., list[str]]) -> Callable[..., list[str]]:
    return lambda self: [flag for flag in original(self) if flag not in _VENDOR_LIBRARIES]


@contextlib.contextmanager
def warn_if_chosen_already(accelerator: Slot) -> Iterator[None]:
    chosen = accelerator.get()
    if chosen is not None and chosen.device_name() != "npu" and "DS_ACCELERATOR" not in os.environ:
        warnings.warn(
            f"DeepSpeed was imported first, and has chosen {chosen.device_name()} for good. "
            "Import torch_npu_go before deepspeed, or set TORCH_NPU_GO=1.",
            RuntimeWarning,
            stacklevel=1,
        )
    yield
