import importlib.util

import pytest
import torch

import torch_npu_go  # noqa: F401
from support.processes import run_python, torchrun


@pytest.mark.founding
def test_import_warns_of_nothing_and_says_one_line():
    result = run_python("""
        import sys, warnings
        import torch
        warnings.simplefilter("error")
        import torch_npu_go
        import torch_npu
        assert not torch.npu.is_initialized()
        assert "torch._dynamo" not in sys.modules
        # Modules that are still held at exit, as under pytest, are emptied one by one.
        sys.held = dict(sys.modules)
    """)
    assert result.stdout == ""
    assert result.stderr == "torch_npu_go: using the built-in NPU, which computes on the CPU\n"


def test_a_leftover_folder_is_not_the_vendors_package_and_reloading_is_safe(tmp_path):
    (tmp_path / "torch_npu").mkdir()
    result = run_python(f"""
        import importlib, os, sys
        sys.path.append({str(tmp_path)!r})
        import torch, torch_npu_go
        os.environ["TORCH_NPU_GO_RUNTIME"] = "builtin"
        importlib.reload(torch_npu_go)
        print(torch.ones(1).npu().device)
    """)
    assert result.stdout == "npu:0\n"


def test_installed_but_never_imported_changes_nothing():
    run_python("""
        import importlib.util, sys
        import torch
        assert not hasattr(torch, "npu")
        assert importlib.util.find_spec("torch_npu") is None
        assert "_torch_npu_go._native" not in sys.modules
    """)


@pytest.mark.parametrize("first", ["torch", "torch_npu_go"])
def test_the_variable_activates_it_and_other_ranks_stay_quiet(first):
    result = run_python(
        f"import {first}, torch; print(torch.ones(1, device='npu:2').device)",
        env={"TORCH_NPU_GO": "1", "RANK": "1"},
    )
    assert (result.stdout, result.stderr) == ("npu:2\n", "")


def test_a_launcher_leaves_the_line_to_rank_0():
    result = torchrun("--module", "torch.version", env={"TORCH_NPU_GO": "1"})
    assert result.stderr.count("using the built-in NPU") == 1


def test_torch_npu_has_a_real_spec():
    spec = importlib.util.find_spec("torch_npu")
    assert spec.has_location
    assert importlib.import_module("torch_npu").npu is torch.npu


def test_npu_is_the_accelerator():
    assert torch.accelerator.is_available()
    assert torch.accelerator.current_accelerator() == torch.device("npu")
    assert torch.accelerator.device_count() == 8


def test_a_device_that_another_package_has_taken_is_named():
    source = 'import torch; torch.utils.rename_privateuse1_backend("other"); import torch_npu_go'
    assert "'other' has taken it" in run_python(source, check=False).stderr
