import os
import shlex
import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch

from _torch_npu_go import shim_build
from _torch_npu_go.shim_build import sources
from support.processes import run_python, run_ranks


def build_in_rank(_rank):
    return shim_build.build()


def test_eight_ranks_compile_once_after_a_build_was_killed(tmp_path):
    calls = tmp_path / "calls"
    compiler = tmp_path / "counting c++"
    compiler.write_text(f'#!/bin/sh\necho "$*" >> {shlex.quote(str(calls))}\nexec c++ "$@" -O0\n')
    compiler.chmod(0o755)
    env = {"XDG_CACHE_HOME": str(tmp_path / "cold cache"), "CXX": shlex.quote(str(compiler))}

    with subprocess.Popen(
        [sys.executable, "-c", "import torch_npu_go"],
        env={**os.environ, **env},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as doomed:
        assert "compiling" in doomed.stderr.readline()
        while not calls.exists() and doomed.poll() is None:
            time.sleep(0.1)
        os.killpg(doomed.pid, signal.SIGKILL)
    calls.unlink()

    libraries = run_ranks(build_in_rank, 8, backend=None, env=env, timeout=550)
    assert len(set(libraries)) == 1
    commands = calls.read_text().splitlines()
    assert len(commands) == len(shim_build.units()) + 1, "one compile for each unit, and one link"

    compiler.unlink()  # a warm cache needs none
    result = run_python("import torch_npu_go, torch; print(torch.ones(2).npu().sum())", env=env)
    assert "2." in result.stdout
    assert "compiling" not in result.stderr
    assert not list(libraries[0].parent.glob("*.work"))


def test_every_source_file_counts_towards_the_adapters_name(tmp_path, monkeypatch):
    shim, pyext = sources.INCLUDE_FOLDERS
    copies = tmp_path / "a [b]" / "shim", tmp_path / "a [b]" / "pyext"
    shutil.copytree(shim, copies[0])
    shutil.copytree(pyext / "abi", copies[1] / "abi")
    original = sources.units()
    monkeypatch.setattr(sources, "INCLUDE_FOLDERS", copies)
    monkeypatch.setattr(sources, "_SHIM", copies[0])
    seen = [sources.units()]
    assert seen == [original]
    for file in tmp_path.rglob("[!.]*.*"):
        file.write_bytes(file.read_bytes() + b"\xff")
        seen.append(sources.units())
        assert seen[-1] != seen[-2], file
    assert len(seen) > 100


@pytest.fixture
def cold_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


@pytest.mark.usefixtures("cold_cache")
def test_missing_compiler_names_the_remedy(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-c++")
    with pytest.raises(
        ImportError, match=r"no C\+\+ compiler named 'no-such-c\+\+'.*install g\+\+"
    ):
        shim_build.build()


@pytest.mark.usefixtures("cold_cache")
def test_failing_compiler_shows_its_own_message(monkeypatch):
    monkeypatch.setenv("CXX", "c++ -fno-such-flag")
    with pytest.raises(ImportError, match=r"(?s)name yours in CXX.*error.*no-such-flag"):
        shim_build.build()


def test_unwritable_cache_names_the_remedy(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    with pytest.raises(ImportError, match=r"cannot write.*Set XDG_CACHE_HOME"):
        shim_build.build()


@pytest.mark.parametrize("version", ["1.13.1", "2.4.0+cpu"])
def test_unsupported_torch_names_the_remedy(monkeypatch, version):
    monkeypatch.setattr(torch, "__version__", version)
    with pytest.raises(ImportError, match=r"does not support torch.*pip install"):
        shim_build.build()
