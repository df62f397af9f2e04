"""Running out of memory, and not running out."""

import mmap
import random
import re
import sys
from pathlib import Path

import pytest
import torch

import torch_npu_go  # noqa: F401
from support.fresh import fresh
from support.processes import run_command
from support.ranks import wait_until

MIB = 1 << 20


def megabytes(count):
    """A tensor that takes exactly this much, once it is padded."""
    return torch.empty(count * MIB - 32, dtype=torch.uint8, device="npu")


@fresh(TORCH_NPU_GO_MEMORY="64 MiB")
def test_running_out_raises_the_vendors_error_and_the_process_goes_on():
    kept = megabytes(40)
    expected = (
        "NPU out of memory. Tried to allocate 40.00 MiB (NPU 0; 64.00 MiB total capacity; "
        "40.00 MiB already allocated; 40.00 MiB current active; 24.00 MiB free; "
        "40.00 MiB reserved in total by PyTorch)."
    )
    for too_much in (lambda: megabytes(40), lambda: kept + kept):
        with pytest.raises(torch.OutOfMemoryError, match=re.escape(expected)):
            too_much()
    with pytest.raises(torch.OutOfMemoryError, match="more than 1EB"):
        megabytes(1 << 41)
    assert torch.npu.memory_stats()["num_ooms"] == 2
    kept = None
    assert megabytes(60).fill_(3)[-1].item() == 3  # the cached 40 MiB make way


@fresh(TORCH_NPU_GO_MEMORY="64M", PYTORCH_NPU_ALLOC_CONF="per_process_memory_fraction:0.5")
def test_a_fraction_limits_one_device():
    assert torch.npu.get_per_process_memory_fraction() == 0.5
    with pytest.raises(torch.OutOfMemoryError, match=r"free; 32\.00 MiB allowed; 0 bytes reserved"):
        megabytes(34)
    torch.npu.set_per_process_memory_fraction(0.75)
    assert megabytes(48).is_npu
    assert torch.npu.get_per_process_memory_fraction(1) == 0.5
    for bad, error in [(1, TypeError), (1.5, ValueError), (float("nan"), ValueError)]:
        with pytest.raises(error, match="Invalid"):
            torch.npu.set_per_process_memory_fraction(bad)


@fresh(TORCH_NPU_GO_MEMORY="64M")
def test_expandable_segments_cure_fragmentation():
    megabytes(60)
    kept = megabytes(2).fill_(7)  # pins the whole cached segment
    with pytest.raises(torch.OutOfMemoryError, match="expandable_segments"):
        megabytes(62)
    torch.npu.memory._set_allocator_settings("expandable_segments:True")
    megabytes(62).zero_()
    assert kept.eq(7).all()


@fresh(PYTORCH_NO_NPU_MEMORY_CACHING="1")
def test_without_caching_memory_goes_straight_back():
    assert torch.ones(10, device="npu").sum().item() == 10
    assert torch.npu.memory_reserved() == 0


@fresh(TORCH_NPU_GO_MEMORY="16T")
def test_the_hosts_ram_is_named_when_it_is_the_limit():
    with pytest.raises(torch.OutOfMemoryError, match=r"host's RAM has only .* not the card"):
        megabytes(15 << 20)
    assert torch.ones(2, device="npu").sum().item() == 2


def test_it_starts_and_recovers_with_16_gib_of_address_space():
    script = """if True:
        import mmap, torch, torch_npu_go
        print(torch.ones(1000, device="npu:7").sum().item())
        ballast = []
        try:
            while True:
                ballast.append(mmap.mmap(-1, 64 << 20, flags=mmap.MAP_PRIVATE, prot=0))
        except OSError:
            ballast.pop()
        try:
            torch.empty(128 << 20, dtype=torch.uint8, device="npu")
        except torch.OutOfMemoryError as error:
            print(error)
        ballast.clear()
        print(torch.empty(128 << 20, dtype=torch.uint8, device="npu").device)
    """
    limited = ["sh", "-c", f'ulimit -v {16 << 20} && exec "$@"', "sh"]
    total, error, device = run_command([*limited, sys.executable, "-c", script]).stdout.splitlines()
    assert (total, device) == ("1000.0", "npu:0")
    assert "address space to 16.00 GiB (ulimit -v)" in error


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


@fresh()
def test_ten_thousand_steps_of_varying_shapes_hold_resident_memory_flat():
    shapes = random.Random(0)
    weight = torch.randn(16, 16, device="npu", requires_grad=True)
    side = torch.npu.Stream()  # so that the ordering model has to forget as well

    def train(steps):
        for step in range(steps):
            batch = torch.ones(int(2 ** shapes.uniform(0, 9)), 16, device="npu")
            scratch = torch.empty(shapes.randrange(4 * MIB), dtype=torch.uint8, device="npu")
            scratch[:: 64 << 10] = 1
            if step % 20 == 0:
                side.wait_stream(torch.npu.current_stream())
                with torch.npu.stream(side):
                    batch.mul_(2)
                torch.npu.current_stream().wait_stream(side)
            torch.autograd.grad((batch @ weight).sum(), weight)

    train(1000)
    resident, reserved = resident_bytes(), torch.npu.memory_reserved()
    train(10_000)
    assert torch.npu.memory_reserved() == reserved
    # Autograd's thread lets go of the last step's tensors a moment after it has answered.
    wait_until(lambda: torch.npu.memory_allocated() == 1536, seconds=10)
    assert resident_bytes() - resident < 8 * MIB
