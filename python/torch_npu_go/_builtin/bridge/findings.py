"""Carries a finding to Go with the user's line, and Go's verdict back to the user."""

import sys
import warnings

import torch

from _torch_npu_go import core

from ..._warning import AscendWarning
from .user_line import module_of, user_frame

# What these modules ask of a card is none of the user's doing, and harms no result.
_EXCUSED = {
    "torch._tensor_str": ("float64", "dtype"),
    "torch.amp.grad_scaler": ("float64",),
    "torch.cuda.amp.grad_scaler": ("float64",),
    "torch.distributed.fsdp.sharded_grad_scaler": ("float64",),
}

# Cases that Go has answered without an error, so that a loop does not ask again.
_settled: set[tuple[object, ...]] = set()
_kernels = torch.library.Library("_torch_npu_go", "IMPL")


def install() -> None:
    _kernels.impl("report", _report_kernel, "CPU")


def report(kind: str, op: str = "", detail: str = "", scalar_type: int = 0) -> str:
    """Issue the finding's warning, if it has one. Return its error, which may be empty."""
    frame = user_frame(sys._getframe())
    file, line = (frame.f_code.co_filename, frame.f_lineno or 0) if frame else ("<unknown>", 0)
    # Ordering faults name addresses and streams, so their details never repeat.
    case = (file, line, kind, op, scalar_type, op and detail)
    if case in _settled:
        return ""
    verdict = core.call(
        "note_finding",
        file=file,
        line=line,
        kind=kind,
        op=op,
        detail=detail,
        scalar_type=scalar_type,
    )
    if not verdict["error"]:
        _settled.add(case)
    if verdict["warning"]:
        module = module_of(frame) if frame else "torch_npu_go"
        warnings.warn_explicit(verdict["warning"], AscendWarning, file, line, module)
    return str(verdict["error"])


def _report_kernel(kind: str, op: str, detail: str, scalar_type: int) -> str:
    """Implements the op of shim/launch/findings.cpp."""
    caller = sys._getframe().f_back
    while caller is not None and module_of(caller).startswith("torch_npu_go.patches."):
        caller = caller.f_back
    if caller is not None and kind in _EXCUSED.get(module_of(caller), ()):
        return ""
    if kind == "complex" and sys.modules["torch_npu"].npu.is_jit_compile_false():
        return ""
    return report(kind, op, detail, scalar_type)
