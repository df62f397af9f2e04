"""Builds the Go extension, and ships the sources that are compiled on first use."""

import os
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py
from setuptools.errors import CompileError

ROOT = Path(__file__).resolve().parent


class BuildGo(build_ext):
    def build_extension(self, ext: Extension) -> None:
        go = shutil.which("go")
        if go is None:
            raise CompileError("torch_npu_go is built with Go 1.24 or later; put `go` on PATH")
        library = Path(self.get_ext_fullpath(ext.name)).resolve()
        include = shlex.quote("-I" + sysconfig.get_path("include"))
        environment = {
            **os.environ,
            "CGO_ENABLED": "1",
            "CGO_CPPFLAGS": f"{os.environ.get('CGO_CPPFLAGS', '')} {include}",
        }
        command = [go, "build", "-buildmode=c-shared", "-buildvcs=false", "-trimpath"]
        command += ["-ldflags=-w", "-o", str(library), "./pyext"]
        subprocess.run(command, cwd=ROOT, env=environment, check=True)
        library.with_suffix(".h").unlink(missing_ok=True)


class ShipShim(build_py):
    def run(self) -> None:
        super().run()
        if self.editable_mode:
            return
        sources = Path(self.build_lib, "_torch_npu_go", "sources")
        shutil.rmtree(sources, ignore_errors=True)
        for folder in ("shim", "pyext/abi"):
            shutil.copytree(ROOT / folder, sources / folder)


setup(
    ext_modules=[Extension("_torch_npu_go._native", sources=[], py_limited_api=True)],
    cmdclass={"build_ext": BuildGo, "build_py": ShipShim},
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
