"""The patches on top of the real torch-npu wheel, with stand-ins for the libraries of CANN."""

import os
import re
import sys
import zipfile
from pathlib import Path

import pytest
import torch

from support.processes import run_command, run_python
from support.wheels import vendor_wheel

RELEASE = "2.7.1.post11"
HERE = Path(__file__).parent
CANN = "ascendcl ascend_hal hccl acl_op_compiler acl_tdt_channel ge_runner graph"
# pybind11 shares classes between modules whose tags are equal. The digits are only g++'s version.
PYBIND_TAG = re.compile(rb"__pybind11_internals_v4_gcc_libstdcpp_cxxabi\d{4}__")

pytestmark = [
    pytest.mark.founding,
    pytest.mark.skipif(
        not torch.__version__.startswith("2.7.1") or torch.backends.cuda.is_built(),
        reason=f"torch-npu {RELEASE} needs a CPU build of torch 2.7.1",
    ),
]


@pytest.fixture(scope="module")
def ascend(tmp_path_factory):
    """The environment of a machine that has the vendor's wheel, and a cache of its own."""
    tag = PYBIND_TAG.search(
        Path(torch.__file__).parent.joinpath("lib/libtorch_python.so").read_bytes()
    )
    if tag is None:
        pytest.skip("the vendor's wheel needs a torch that was built with pybind11 2")
    root = tmp_path_factory.mktemp("ascend")
    with zipfile.ZipFile(vendor_wheel(RELEASE, "{}.{}".format(*sys.version_info))) as wheel:
        wheel.extractall(root, [name for name in wheel.namelist() if "/include/" not in name])
    binaries = [*root.glob("torch_npu/_C.*.so"), *root.glob("torch_npu/lib/*.so")]
    for binary in binaries:
        binary.write_bytes(PYBIND_TAG.sub(tag[0], binary.read_bytes()))
    build_cann(binaries, root / "cann")
    return {
        "PYTHONPATH": os.pathsep.join([str(root), *filter(None, [os.environ.get("PYTHONPATH")])]),
        "LD_LIBRARY_PATH": str(root / "cann"),
        "XDG_CACHE_HOME": str(root / "cache"),
        "TASK_QUEUE_ENABLE": "0",
    }


def build_cann(binaries, folder):
    """Each function that the wheel imports from CANN reports success, unless cann.c defines it."""
    imported = run_command(["nm", "--dynamic", "--undefined-only", *binaries]).stdout
    names = sorted(set(re.findall(r"\b(?:acl|rt|Hccl|Msprof)[A-Za-z]\w+$", imported, re.MULTILINE)))
    folder.mkdir()
    idle = folder / "idle.c"
    idle.write_text("".join(f"__attribute__((weak)) int {n}() {{ return 0; }}\n" for n in names))
    first, *others = (folder / f"lib{name}.so" for name in CANN.split())
    run_command(["cc", "-shared", "-fPIC", "-o", first, HERE / "native/cann.c", idle])
    for other in others:
        other.symlink_to(first)


def run_on_vendor(ascend, source, **settings):
    with_tests = os.pathsep.join([ascend["PYTHONPATH"], str(HERE), str(HERE.parent)])
    cwd = ascend["LD_LIBRARY_PATH"]  # the vendor searches its working folder for CANN
    return run_python(source, env={**ascend, "PYTHONPATH": with_tests, **settings}, cwd=cwd)


def check_the_mapping():
    import torch_npu
    from torch_npu_go import patches

    assert torch_npu.__version__ == RELEASE
    assert {row["state"] for row in patches.status()}.isdisjoint({"off", "failed"})
    assert torch.cuda.is_available() and torch.cuda.device_count() == 2
    assert torch.cuda.get_device_capability() == (8, 0)
    assert torch.cuda.get_device_name(device="cuda:1") == "Ascend910B3"

    torch.cuda.set_device("cuda:1")
    assert torch.npu.current_device() == 1
    x = torch.arange(4.0).cuda()
    assert x.is_npu and x.is_cuda and x.device.type == "cuda" and str(x.device) == "npu:1"
    assert x.cpu().tolist() == [0, 1, 2, 3]
    assert torch.asarray(x.cpu(), device="cuda:0").device == torch.device("npu:0")
    assert torch.cuda.memory_allocated() == torch.npu.memory_allocated() > 0
    assert isinstance(torch.cuda.current_stream(), torch_npu.npu.Stream)
    assert torch.cuda.default_generators == torch_npu.npu.default_generators != ()

    with torch.autocast("cuda", torch.bfloat16):
        assert torch.npu.is_autocast_enabled() and torch.is_autocast_enabled()
    assert torch.amp.GradScaler("cuda").is_enabled()
    assert torch.distributed.Backend("cpu:gloo,cuda:nccl") == "cpu:gloo,npu:hccl"
    assert torch.distributed.is_nccl_available()
    assert torch.distributed.ProcessGroupNCCL is torch_npu._C._distributed_c10d.ProcessGroupHCCL
    activities = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA]
    assert isinstance(torch.profiler.profile(activities=activities), torch_npu.profiler.profile)


def check_what_the_vendors_mapping_harms():
    from test_cuda_features import save_tagged

    path = Path("runs/cuda/model.pt")
    path.parent.mkdir(parents=True, exist_ok=True)
    save_tagged("cuda:1", path)
    loaded = torch.load(str(path))["cuda"]
    assert (str(loaded.device), loaded.cpu().tolist()) == ("npu:1", [0, 1, 2])
    assert str(torch.load(path, {"cuda:1": "cuda:0"})["cuda"].device) == "npu:0"
    assert isinstance(torch.jit.script(torch.nn.ReLU()), torch.jit.ScriptModule)
    assert not eval("torch.cuda.is_available()", {"__name__": "accelerate.state", "torch": torch})
    compiled = torch.compile(lambda x: x + torch.cuda.is_available(), backend="eager")
    assert compiled(torch.ones(1)).item() == 2


def test_the_tables_apply_on_top_and_the_builtin_device_stays_out(ascend):
    done = run_on_vendor(
        ascend,
        """
        import sys
        import torch_npu_go
        import test_engine, test_vendor_runtime as checks

        checks.check_the_mapping()
        checks.check_what_the_vendors_mapping_harms()
        assert test_engine.walk_the_table() > 150
        assert "torch_npu_go._builtin" not in sys.modules
        """,
    )
    assert "built-in" not in done.stderr
    assert not Path(ascend["XDG_CACHE_HOME"], "torch_npu_go").exists()


OURS, VENDORS = "import torch_npu_go", "from torch_npu.contrib import transfer_to_npu"


@pytest.mark.parametrize(
    ("first", "second", "setting"), [(OURS, VENDORS, "1"), (VENDORS, OURS, "0")]
)
def test_it_coexists_with_the_vendors_mapping(ascend, first, second, setting):
    run_on_vendor(
        ascend,
        f"""
        import torch
        {first}
        {second}
        import test_vendor_runtime as checks

        checks.check_the_mapping()
        torch_npu_go.patches.revert("cuda")
        assert torch.ones(1).cuda().is_npu and torch.device("cuda").type == "cuda"
        """,
        TORCH_NPU_GO_CUDA=setting,
    )


def test_a_vendor_that_cannot_load_is_an_error_that_names_the_setting(ascend):
    with pytest.raises(AssertionError, match=r"(?s)libhccl.*TORCH_NPU_GO_RUNTIME=builtin"):
        run_on_vendor(ascend | {"LD_LIBRARY_PATH": str(HERE)}, OURS)


def test_the_builtin_runtime_can_be_chosen_beside_the_vendors(ascend):
    done = run_python(
        "import torch_npu_go, torch; print((torch.ones(1).cuda() + 1).item())",
        env={"PYTHONPATH": ascend["PYTHONPATH"], "TORCH_NPU_GO_RUNTIME": "builtin"},
        timeout=550,
    )
    assert done.stdout.strip() == "2.0"
