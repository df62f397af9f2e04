"""The rebinding, against small libraries linked in each way that torch's are."""

import platform
import shutil
from pathlib import Path

import pytest

from support.processes import run_command

NATIVE = Path(__file__).parent / "native"
PYEXT = Path(__file__).parents[2] / "pyext"

NEW_ABI = "_ZN3c106DeviceC1ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
OLD_ABI = "_ZN3c106DeviceC1ERKSs"
LINKS = {
    "lazy": (NEW_ABI, ["-Wl,-z,lazy"]),
    "read-only": (NEW_ABI, ["-Wl,-z,relro,-z,now"]),
    "no PLT": (NEW_ABI, ["-fno-plt", "-Wl,-z,relro"]),
    "old ABI": (OLD_ABI, ["-Wl,-z,lazy"]),
}


@pytest.fixture(params=["host", "aarch64"])
def toolchain(request):
    if request.param == "host":
        return "cc", []
    if platform.machine() == "aarch64":
        pytest.skip("the host is aarch64")
    compiler, emulator = "aarch64-linux-gnu-gcc", "qemu-aarch64"
    if not (shutil.which(compiler) and shutil.which(emulator)):
        pytest.skip("needs Debian's gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user")
    return compiler, [emulator, "-L", "/usr/aarch64-linux-gnu"]


@pytest.mark.parametrize(("symbol", "flags"), LINKS.values(), ids=LINKS)
def test_the_constructor_is_rebound_and_pages_keep_their_protection(
    toolchain, symbol, flags, tmp_path
):
    compiler, emulator = toolchain
    c10, importer, main = tmp_path / "libc10.so", tmp_path / "libimporter.so", tmp_path / "main"
    shared = [compiler, "-O2", "-shared", "-fPIC", f'-DCONSTRUCTOR="{symbol}"']
    run_command([*shared, "-Wl,-soname,libc10.so", NATIVE / "c10.c", "-o", c10])
    linked = [c10, f"-Wl,-rpath,{tmp_path}", *flags]
    run_command([*shared, NATIVE / "importer.c", *linked, "-o", importer])
    sources = [NATIVE / "main.c", *PYEXT.glob("rebind*.c")]
    run_command([compiler, "-O2", f"-I{PYEXT}", *sources, "-ldl", "-o", main])

    done = run_command([*emulator, main, importer])
    assert done.stdout.splitlines() == [
        "libc10.so is not loaded",
        "ok 2007 7",
        "ok 2007 7",
        "ok 107 7",
    ]
    before, after, _ = (
        [line for line in maps.splitlines() if "libimporter" in line]
        for maps in done.stderr.split("--\n")
    )
    assert before == after != []
