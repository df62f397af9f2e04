"""What only the vendor's runtime can show: its own settings, its own mapping, a failed load."""

import os
import sys
from pathlib import Path

import pytest
import torch

import torch_npu_go
from support.processes import run_python

import torch_npu  # isort: skip

TESTS = Path(__file__).parents[1]
OURS, VENDORS = "import torch_npu_go", "from torch_npu.contrib import transfer_to_npu"


def run(source, folder, **settings):
    path = [TESTS, TESTS / "patches", *filter(None, [os.environ.get("PYTHONPATH")])]
    env = {"PYTHONPATH": os.pathsep.join(map(str, path)), **settings}
    return run_python(source, env=env, cwd=folder)


def test_the_wheel_is_in_use_and_every_entry_fits_it():
    assert torch_npu.__version__.partition("+")[0] == os.environ["VENDOR_WHEEL"]
    assert "torch_npu_go._builtin" not in sys.modules
    assert {row["state"] for row in torch_npu_go.patches.status()}.isdisjoint({"off", "failed"})


def test_what_the_vendors_own_mapping_harms_is_left_alone(tmp_path):
    path = tmp_path / "runs/cuda/model.pt"
    path.parent.mkdir(parents=True)
    torch.save(torch.ones(1), path)
    assert torch.load(str(path)).item() == 1
    assert isinstance(torch.jit.script(torch.nn.ReLU()), torch.jit.ScriptModule)


@pytest.fixture
def unmapped():
    torch_npu_go.patches.revert("cuda")
    yield
    torch_npu_go.patches.apply("cuda")


def test_the_calls_that_the_builtin_runtime_reports_do_go_wrong(unmapped):
    def card_after(device):
        try:
            return torch.nn.Linear(1, 1).npu(device).weight.device.index
        except TypeError:
            return "refused"

    torch.npu.set_device(0)
    takes_an_index = os.environ["VENDOR_WHEEL"] in ("2.7.1.post11", "2.12.0.post3")
    assert (card_after(1), card_after("npu:1")) == ((1, "refused") if takes_an_index else (0, 0))
    with pytest.raises(TypeError, match="incompatible constructor arguments"):
        torch_npu._C._distributed_c10d.ProcessGroupHCCL.Options(is_high_priority_stream=True)
    with pytest.raises(TypeError, match="unexpected keyword argument 'group_dst'"):
        torch.distributed.gather(torch.ones(1), group_dst=0)
    optimizer = torch.optim.SGD([torch.ones(1)], 0.1)
    optimizer._step_supports_amp_scaling = True  # as fused=True does, where a release takes it
    scaler = torch.npu.amp.GradScaler()
    scaler._scale = scaler._growth_tracker = torch.ones(())  # the stand-in computes nothing
    with pytest.raises(TypeError, match="unexpected keyword argument 'grad_scaler'"):
        scaler.step(optimizer)


def test_derived_variables_are_accepted_and_the_tables_revert(tmp_path):
    options = "expandable_segments:True,max_split_size_mb:64,garbage_collection_threshold:0.6"
    options += ",per_process_memory_fraction:0.9,max_non_split_rounding_mb:64"
    options += ",roundup_power2_divisions:[256:1,>:2]"
    done = run(
        """
        import os, pathlib
        import torch, torch_npu_go, torch_npu

        kept = torch.ones(1).cuda()
        assert torch.cuda.memory_snapshot()[0]["is_expandable"]
        code = pathlib.Path(torch_npu.__path__[0], "lib/libtorch_npu.so").read_bytes()
        derived = [name for name in os.environ if "HCCL_" in name]
        assert [name.encode() in code for name in derived] == [True] * 3, derived
        for key in ("process_memory_fraction", "non_split_rounding_mb", "power2_divisions"):
            assert (key in os.environ["PYTORCH_NPU_ALLOC_CONF"]) == (key.encode() in code), key

        import test_engine
        assert test_engine.walk_the_table() > 150
        """,
        tmp_path,
        PYTORCH_CUDA_ALLOC_CONF=options,
        TORCH_NCCL_BLOCKING_WAIT="1",
        TORCH_NCCL_DESYNC_DEBUG="0",
        NCCL_ASYNC_ERROR_HANDLING="0",
        XDG_CACHE_HOME=str(tmp_path),
    )
    assert "max_split_size_mb (refused beside expandable_segments)" in done.stderr
    assert not (tmp_path / "torch_npu_go").exists()  # nothing was compiled


@pytest.mark.parametrize(
    ("first", "second", "setting"),
    [(OURS, VENDORS, "1"), (VENDORS, OURS, "0")],
    ids=["ours first", "theirs first"],
)
def test_it_coexists_with_the_vendors_mapping(tmp_path, first, second, setting):
    run(
        f"""
        import torch
        {first}
        {second}

        assert all(row["state"] not in ("off", "failed") for row in torch_npu_go.patches.status())
        assert torch.cuda.get_device_capability() == (8, 0)
        assert torch.cuda.get_device_name(device="cuda:1") == "Ascend910B3"
        x = torch.nn.Linear(1, 1).cuda("cuda:1").weight
        assert x.is_cuda and x.device.type == "cuda" and str(x.device) == "npu:1"
        assert torch.asarray(torch.ones(1), device="cuda:0").device == torch.device("npu:0")
        assert torch.distributed.Backend("cpu:gloo,cuda:nccl") == "cpu:gloo,npu:hccl"
        activities = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA]
        assert hasattr(torch.profiler.profile(activities=activities), "key_averages")

        torch_npu_go.patches.revert("cuda")
        assert torch.ones(1).cuda().is_npu
        """,
        tmp_path,
        TORCH_NPU_GO_CUDA=setting,
    )


def test_a_vendor_that_cannot_load_is_an_error_that_names_the_setting(tmp_path):
    (tmp_path / "libhccl.so").touch()
    broken = os.pathsep.join([str(tmp_path), os.environ["LD_LIBRARY_PATH"]])
    with pytest.raises(AssertionError, match=r"(?s)libhccl.*TORCH_NPU_GO_RUNTIME=builtin"):
        run(OURS, tmp_path, LD_LIBRARY_PATH=broken)
