"""The line that ends the vendor's error messages, which scripts and tests match by its code."""

import enum
import os
import time

import torch

from torch_npu_go._builtin.bridge import shim


class ErrCode(enum.Enum):
    SUCCESS = (0, "success")
    PARAM = (1, "invalid parameter")
    TYPE = (2, "invalid type")
    VALUE = (3, "invalid value")
    PTR = (4, "invalid pointer")
    INTERNAL = (5, "internal error")
    MEMORY = (6, "memory error")
    NOT_SUPPORT = (7, "feature not supported")
    NOT_FOUND = (8, "resource not found")
    UNAVAIL = (9, "resource unavailable")
    SYSCALL = (10, "system call failed")
    TIMEOUT = (11, "timeout error")
    PERMISSION = (12, "permission error")
    ACL = (100, "call acl api failed")
    HCCL = (200, "call hccl api failed")
    GE = (300, "call ge api failed")
    EXCEPT = (999, "application exception")

    def __init__(self, code: int, msg: str) -> None:
        self.code = code
        self.msg = msg


class _SubModuleID(enum.Enum):
    PTA = 0
    OPS = 1
    DIST = 2
    GRAPH = 3
    PROF = 4
    UNKNOWN = 99


def _format_error_msg(submodule: _SubModuleID, error_code: ErrCode) -> str:
    if os.environ.get("TORCH_NPU_COMPACT_ERROR_OUTPUT", "").strip() == "1":
        return ""
    device = shim.current_device() if shim.is_started() and not shim.is_in_bad_fork() else -1
    in_group = torch.distributed.is_available() and torch.distributed.is_initialized()
    rank = torch.distributed.get_rank() if in_group else -1
    return (
        f"\n[ERROR] {time.strftime('%Y-%m-%d-%H:%M:%S')} "
        f"(PID:{os.getpid()}, Device:{device}, RankID:{rank}) "
        f"ERR{submodule.value:02d}{error_code.code:03d} {submodule.name} {error_code.msg}"
    )


def pta_error(error: ErrCode) -> str:
    return _format_error_msg(_SubModuleID.PTA, error)


def ops_error(error: ErrCode) -> str:
    return _format_error_msg(_SubModuleID.OPS, error)


def dist_error(error: ErrCode) -> str:
    return _format_error_msg(_SubModuleID.DIST, error)


def graph_error(error: ErrCode) -> str:
    return _format_error_msg(_SubModuleID.GRAPH, error)


def prof_error(error: ErrCode) -> str:
    return _format_error_msg(_SubModuleID.PROF, error)
