import sys
from pathlib import Path

from support.processes import run_command
from torch_npu_go import patches

CLI = [sys.executable, "-m", "_torch_npu_go.cli"]


def test_build_names_the_library():
    assert Path(run_command([*CLI, "build"]).stdout.strip()).read_bytes().startswith(b"\x7fELF")


def test_build_without_a_compiler_says_what_to_install(tmp_path):
    env = {"XDG_CACHE_HOME": str(tmp_path), "CXX": "no-such-compiler"}
    result = run_command([*CLI, "build"], env=env, check=False)
    assert result.returncode == 1
    assert "g++" in result.stderr and "Traceback" not in result.stderr


def test_patches_lists_every_entry():
    lines = run_command([*CLI, "patches"]).stdout.splitlines()
    assert len(lines) == len(patches.status()) + 3
    assert all(
        entry["name"] in line for entry, line in zip(patches.status(), lines[1:], strict=False)
    )
    assert any(line.split()[:2] == ["cuda", "applied"] for line in lines)


def test_doctor_runs_an_allreduce():
    assert "ok      allreduce  2 ranks" in run_command([*CLI, "doctor"]).stdout


def test_doctor_names_a_bad_setting():
    result = run_command([*CLI, "doctor"], env={"TORCH_NPU_GO_CHIP": "H100"}, check=False)
    assert result.returncode == 1
    assert "FAILED  settings   TORCH_NPU_GO_CHIP" in result.stdout
