"""The ways in which the built-in runtime's findings reach Python."""

import sys

import torch

from ..._user_line import tell_user

_kernels = torch.library.Library("_torch_npu_go", "IMPL")


def install() -> None:
    _kernels.impl("report", _report, "CPU")


def judge(op: str) -> None:
    """Put a use of a Python function to the rules that npucore/limits has under this name."""
    if error := tell_user(sys._getframe().f_back, "judge_use", op=op):
        raise RuntimeError(error)


def judge_settings(occasion: str, **subject: object) -> None:
    """Report what a card would refuse at this point: see npucore/settings/refusals.go."""
    if error := tell_user(sys._getframe().f_back, f"judge_{occasion}_settings", **subject):
        raise RuntimeError(error)


def _report(findings: int) -> str:
    """Implements the op of shim/runtime/findings.cpp."""
    return tell_user(sys._getframe().f_back, "note_findings", findings=findings)
