"""Parts of the native code that no Python program can steer, in small programs of their own."""

from pathlib import Path

import torch

from _torch_npu_go import core
from _torch_npu_go.shim_build.sources import INCLUDE_FOLDERS
from _torch_npu_go.shim_build.toolchain import Toolchain
from support.processes import run_command

NATIVE = Path(__file__).parent / "native"
PYEXT = Path(__file__).parents[2] / "pyext"


def test_mending_a_handler_never_undoes_another_threads(tmp_path):
    sources = [NATIVE / "racing_handler.c", PYEXT / "signals.c"]
    run_command(["cc", *sources, "-Wl,--wrap=sigaction", "-o", tmp_path / "race"])
    assert run_command([tmp_path / "race"]).stdout == "handler kept and moved\nignoring kept\n"


def test_an_exception_crosses_a_boundary_as_its_own_kind(tmp_path):
    toolchain = Toolchain()
    headers, libraries = toolchain._find("include", "ATen"), toolchain._find("lib", "libc10.so")
    folders = (*INCLUDE_FOLDERS, headers, headers / "torch/csrc/api/include")
    includes = [f"-I{folder}" for folder in folders]
    flags = [toolchain._standard(), *toolchain._flags, "-O0", *includes]
    links = [libraries / "libc10.so", f"-Wl,-rpath,{libraries}"]
    run_command(["c++", *flags, NATIVE / "contained.cpp", *links, "-o", tmp_path / "contained"])
    kinds = run_command([tmp_path / "contained"]).stdout.split()
    assert [type(core.exception(int(kind), "")) for kind in kinds] == [
        *(RuntimeError, ValueError, torch.OutOfMemoryError, NotImplementedError),
        *(torch.distributed.DistBackendError, torch.OutOfMemoryError, RuntimeError),
    ]
