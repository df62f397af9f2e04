"""Gives Go's findings the user's line, and gives the user Go's verdict."""

import sys
import warnings
from types import FrameType

import torch

from _torch_npu_go import core

from ..._warning import AscendWarning
from .user_line import module_of, user_frame

_kernels = torch.library.Library("_torch_npu_go", "IMPL")


def install() -> None:
    _kernels.impl("report", _report, "CPU")


def judge(op: str) -> None:
    """Put a use of a Python function to the rules that npucore/limits has under this name."""
    if error := _tell_user(sys._getframe().f_back, "judge_use", op=op):
        raise RuntimeError(error)


def _report(findings: int) -> str:
    """Implements the op of shim/runtime/findings.cpp."""
    return _tell_user(sys._getframe().f_back, "note_findings", findings=findings)


def _tell_user(caller: FrameType | None, function: str, **subject: object) -> str:
    """Issue the verdict's warnings, and return its error, which may be empty."""
    frame = user_frame(caller)
    file, line = (frame.f_code.co_filename, frame.f_lineno or 0) if frame else ("<unknown>", 0)
    while caller is not None and module_of(caller).startswith("torch_npu_go.patches."):
        caller = caller.f_back
    verdict = core.call(
        function, file=file, line=line, caller=module_of(caller) if caller else "", **subject
    )
    for warning in verdict["warnings"] or ():
        module = module_of(frame) if frame else "torch_npu_go"
        warnings.warn_explicit(warning, AscendWarning, file, line, module)
    return str(verdict["error"])
