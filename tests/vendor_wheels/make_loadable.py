"""Lets the installed wheels of torch and torch-npu load on a machine with no CANN and no CUDA.

    python make_loadable.py FOLDER

FOLDER gets the stand-in libraries, and goes on LD_LIBRARY_PATH. Running it again is harmless.
"""

import importlib.metadata
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

PACKAGES = Path(sysconfig.get_path("platlib"))
CANN = "ascendcl ascend_hal hccl acl_op_compiler acl_tdt_channel ge_runner graph opapi msprofiler"
# pybind11 shares classes between modules whose tags are equal. The digits are only g++'s version.
PYBIND_TAG = re.compile(rb"__pybind11_internals_v\d_gcc_libstdcpp_cxxabi\d{4}__")
CUDA_ERROR_NO_DEVICE = 100


def output(*command, stdin=None):
    return subprocess.run(
        command, input=stdin, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def imports(binaries):
    return output("nm", "--dynamic", "--undefined-only", *binaries)


def build(library, names, result, *more):
    """A library in which each of the names returns result, unless a source in more defines it."""
    idle = "".join(f"__attribute__((weak)) int {n}() {{ return {result}; }}\n" for n in set(names))
    output("cc", "-shared", "-fPIC", "-o", library, *more, "-x", "c", "-", stdin=idle)


def stand_in_for_cann(binaries, folder):
    names = re.findall(r"\b(?:acl|rt|Hccl|Msprof|_ZNK?2ge)\w+$", imports(binaries), re.MULTILINE)
    first, *others = (folder / f"lib{name}.so" for name in CANN.split())
    build(first, names, 0, Path(__file__).with_name("cann.c"))
    for other in others:
        other.unlink(missing_ok=True)
        other.symlink_to(first)


def stand_in_for_cuda(folder):
    """A CUDA build of torch links to gigabytes of NVIDIA's libraries, and finds no GPU in them."""
    binaries = list(PACKAGES.glob("torch/lib/*.so"))
    imported, linked = imports(binaries), output("readelf", "--dynamic", *binaries)
    for soname in set(re.findall(r"\[(lib(?:cu(?!da\.)|nv|nccl)\w*\.so\.\d+)\]", linked)):
        # NVIDIA's symbols have their library's name as their version, or else as their prefix.
        pattern = rf"\w+(?=@{re.escape(soname)}$)|\b{soname[3:].partition('.')[0]}\w+$"
        names = re.findall(pattern, imported, re.MULTILINE)
        build(
            folder / soname, names, CUDA_ERROR_NO_DEVICE, f"-Wl,-soname,{soname},--default-symver"
        )


def edit(path, change):
    """Write a new file, since the installer's cache shares the old one."""
    before = path.read_bytes()
    if (after := change(before)) != before:
        path.unlink()
        path.write_bytes(after)


def main(folder):
    folder.mkdir(exist_ok=True)
    binaries = [*PACKAGES.glob("torch_npu/_C.*.so"), *PACKAGES.glob("torch_npu/lib/*.so")]
    stand_in_for_cann(binaries, folder)
    stand_in_for_cuda(folder)
    if tag := PYBIND_TAG.search((PACKAGES / "torch/lib/libtorch_python.so").read_bytes()):
        for binary in binaries:
            edit(binary, lambda code: PYBIND_TAG.sub(tag[0], code))
    if importlib.metadata.version("torch") == "2.6.0":
        # From this release the vendor refuses a CUDA build, even one that finds no GPU.
        check = b'if acc.type != "cpu":'
        edit(PACKAGES / "torch_npu/__init__.py", lambda code: code.replace(check, b"if False:"))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
