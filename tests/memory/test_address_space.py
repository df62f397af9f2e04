"""`ulimit -v` gives errors, and never makes Go abort."""

import contextlib
import mmap
import os
import resource
import sys
from pathlib import Path

import pytest
import torch

import torch_npu_go  # noqa: F401
from _torch_npu_go import core
from support.fresh import fresh
from support.processes import run_command

MIB = 1 << 20


def leave_only(size):
    used = int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
    resource.setrlimit(resource.RLIMIT_AS, (used + size, resource.RLIM_INFINITY))


EATERS = {
    "device": lambda: torch.empty(MIB, dtype=torch.uint8, device="npu"),
    "pinned": lambda: torch.empty(MIB, dtype=torch.uint8, pin_memory=True),
    "cpu": lambda: torch.empty(MIB, dtype=torch.uint8),
    "mappings": lambda: mmap.mmap(-1, MIB, prot=0),
}


@pytest.mark.parametrize("eater", EATERS)
@fresh()
def test_go_lives_on_when_the_rest_is_taken(eater):
    x = torch.ones(4, device="npu")
    # Go copies this several times before it refuses it, so its heap must grow.
    long_call = '{"unknown": "' + "x" * (16 * MIB) + '"}'
    leave_only(100 * MIB)
    kept = []
    with contextlib.suppress(RuntimeError, OSError, MemoryError):
        while True:
            kept.append(EATERS[eater]())
    del kept[-2:]
    for _ in range(5):
        with pytest.raises(core._native.CoreError, match="unknown field"):
            core._native.call("visible_devices", long_call)
        assert torch.npu.memory_stats()["allocation.all.current"] > 0
    assert (x + x).sum().item() == 8


@fresh()
def test_a_device_that_has_no_room_to_start_can_start_later():
    torch.npu.device_count()
    leave_only(40 * MIB)
    with pytest.raises(RuntimeError, match=r"cannot start.*ulimit -v"):
        torch.ones(1, device="npu")
    leave_only(400 * MIB)
    assert torch.ones(1, device="npu").item() == 1


@fresh()
def test_a_fork_that_has_no_room_for_its_own_core_says_so():
    if (child := os.fork()) == 0:
        leave_only(500 * MIB)
        try:
            core.call("visible_devices")
        except RuntimeError as error:
            os._exit(7 if "ulimit -v" in str(error) else 1)
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


@pytest.mark.parametrize("limit", [300, 1000, 1300, 1400, 1450, 1500, 1600, 2000])
def test_the_core_loads_or_says_why_not(limit):
    script = "from _torch_npu_go import core; print(core.call('visible_devices')['count'])"
    limited = ["sh", "-c", f'ulimit -v {limit << 10} && exec "$@"', "sh"]
    result = run_command([*limited, sys.executable, "-c", script], check=False)
    if limit > 1408:
        assert result.stdout == "8\n", result.stderr
    else:
        assert result.returncode == 1 and "ImportError: torch_npu_go needs" in result.stderr
