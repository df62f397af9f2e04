"""What a process tells Go under `torch-npu-go plan`, for the plan's answer."""

import atexit
import os
import sys

import torch

from _torch_npu_go import core, job

from ..._user_line import site_of, user_frame
from . import shim

_kernels = torch.library.Library("_torch_npu_go", "IMPL")


def install() -> None:
    _kernels.impl("assume", assume, "CPU")
    if os.environ.get(job.PLAN_VARIABLE):
        _keep_ledger()


def _keep_ledger() -> None:
    from torch.optim.optimizer import register_optimizer_step_pre_hook

    from . import census, origins

    _kernels.impl("origin", origins.current, "CPU")
    shim.call("keep_ledger")
    register_optimizer_step_pre_hook(census.before_step)
    atexit.register(census.count_modules)


def assume(subject: str, text: str) -> None:
    """List a value that was invented, or something that was left undone, at the user's line.

    The subject is the op or function, and the text a sentence. It also implements the op of
    shim/runtime/assumptions.cpp.
    """
    core.call("assume", **site_of(user_frame(sys._getframe())), subject=subject, text=text)


def end_step() -> int:
    """Mark the end of one whole optimizer step. Return how many there have been."""
    from . import census

    census.after_step()
    return int(core.call("end_step"))
