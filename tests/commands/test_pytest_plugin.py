"""Runs pytest on a small project. One run serves many checks, as each must import torch."""

import os
import sys
from xml.etree import ElementTree

from support.processes import run_command

SUITE = """
import os, time, unittest, warnings
import pytest, torch, torch_npu
import torch.distributed as dist

def test_plain():
    assert not torch.cuda.is_available()
    with pytest.raises(RuntimeError, match="DT_DOUBLE"):
        torch.ones(2, dtype=torch.float64).npu().repeat_interleave(2)

@pytest.fixture
def mine():
    return torch.full((2,), dist.get_rank() + 1, device="npu")

@pytest.mark.npu(ranks=3)
@pytest.mark.parametrize("dtype", [torch.float16, torch.int32], ids=str)
def test_sum(mine, dtype, tmp_path, capsys):
    assert mine.device.index == dist.get_rank() == int(os.environ["RANK"])
    print(dist.get_rank())
    (tmp_path / str(dist.get_rank())).touch()
    total = mine.to(dtype)
    dist.all_reduce(total)
    assert total.tolist() == [6, 6] and len(list(tmp_path.iterdir())) == 3
    assert capsys.readouterr().out == f"{dist.get_rank()}\\n"

@pytest.mark.npu(ranks=2)
def test_one_fails():
    print("said by", dist.get_rank())
    torch.ones(1).npu().double()
    assert dist.get_rank() * 41 == 0
    dist.barrier()

@pytest.mark.npu(ranks=2)
def test_one_dies():
    if dist.get_rank() == 1:
        os._exit(0)

@pytest.mark.npu(ranks=2, timeout=6)
def test_hangs():
    time.sleep(600)

@pytest.mark.npu(ranks=2)
def test_skips():
    pytest.skip("not today")

@pytest.mark.npu(ranks=2)
@pytest.mark.xfail(raises=ZeroDivisionError, reason="known")
def test_expected():
    1 / 0

@pytest.mark.npu(ranks=2)
@pytest.mark.xfail(strict=True)
def test_unexpected():
    pass

@pytest.mark.npu(ranks=1)
@pytest.mark.filterwarnings("error")
def test_filters():
    warnings.warn("an error here")

@pytest.mark.npu(ranks=9)
def test_too_many():
    pass

@pytest.mark.npu(ranks=2)
class TestStacked:
    @pytest.mark.npu(timeout=100)
    def test_own_group_and_own_numbers(self):
        dist.destroy_process_group()
        dist.init_process_group("hccl")
        drawn = [None, None]
        dist.all_gather_object(drawn, torch.rand(4).tolist())
        assert drawn[0] != drawn[1]
        warnings.warn("heard from a rank", pytest.PytestWarning)

@pytest.mark.npu(ranks=2)
def test_one_skips():
    if dist.get_rank() == 1:
        pytest.skip("not on this rank")
    dist.barrier()

def test_leaves_work_on_a_stream():
    x, side = torch.ones(9999, device="npu"), torch.npu.Stream()
    side.wait_stream(torch.npu.current_stream())
    with torch.npu.stream(side):
        x.add_(1)

def test_reuses_its_memory():
    assert not torch.zeros(9999, device="npu").any()

@pytest.mark.npu(ranks=2)
class TestCase(unittest.TestCase):
    def test_method(self):
        with self.subTest():
            self.assertEqual(dist.get_world_size(), 3)
"""


def run_pytest(folder, source, *options, env=None):
    """Return the output, and each test's verdict and text."""
    (folder / "pytest.ini").touch()
    (folder / "test_suite.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "--strict-markers", "--junitxml=out.xml", *options]
    own_folder = f"--basetemp={folder / 'temp'}"
    output = run_command([*command, own_folder], cwd=folder, check=False, env=env).stdout
    results = {}
    for case in ElementTree.parse(folder / "out.xml").iter("testcase"):
        verdict = case[0] if len(case) else ElementTree.Element("passed")
        results[case.get("name")] = verdict.tag, f"{verdict.get('message')}\n{verdict.text}"
    return output, results


def test_a_suite_with_ranks(tmp_path):
    output, results = run_pytest(tmp_path, SUITE, "--npu")
    expected = {
        "test_plain": ["passed"],
        "test_sum[torch.float16]": ["passed"],
        "test_sum[torch.int32]": ["passed"],
        "test_one_fails": ["failure", "rank 1 failed", "assert (1 * 41) == 0", "test_suite.py:"],
        "test_one_dies": ["failure", "rank 1 failed", "exited with status 0"],
        "test_hangs": ["failure", "Timeout", "within 6 s", "rank 1 was still running"],
        "test_skips": ["skipped", "not today"],
        "test_expected": ["skipped", "known"],
        "test_unexpected": ["failure", "XPASS"],
        "test_filters": ["failure", "an error here"],
        "test_too_many": ["failure", "from 1 to 8"],
        "test_own_group_and_own_numbers": ["passed"],
        "test_one_skips": ["skipped", "not on this rank"],
        "test_leaves_work_on_a_stream": ["passed"],
        "test_reuses_its_memory": ["passed"],
        "test_method": ["failure", "2 != 3"],
    }
    assert results.keys() == expected.keys(), output
    for name, (verdict, *phrases) in expected.items():
        assert results[name][0] == verdict, (name, results[name])
        assert all(phrase in results[name][1] for phrase in phrases), (name, results[name])
    assert "strict mode on, CUDA mapping off" in output and "said by 1" in output
    assert output.partition("warnings summary")[2].count("Warning: heard from a rank") == 1
    summary = output.partition("Ascend findings")[2]
    assert "test_suite.py:9: dtype" in summary and ": float64 (ranks 0, 1)" in summary
    assert "may be incomplete" in summary and "(rank 1) was killed" in summary


STARTS_AT_IMPORT = """
import pytest, torch

@pytest.mark.npu(ranks=2)
@pytest.mark.parametrize("x", [torch.ones(2, device="cuda")])
def test_sum(x):
    x = x.cuda().double()
    torch.distributed.all_reduce(x)
    assert x.tolist() == [2, 2] and x.dtype == torch.float64
"""


def test_the_users_settings_win_even_if_collection_starts_the_device(tmp_path):
    env = {"TORCH_NPU_GO_STRICT": "0", "TORCH_NPU_GO_CUDA": "1"}
    output, results = run_pytest(tmp_path, STARTS_AT_IMPORT, "--npu", "-n1", env=env)
    assert [verdict for verdict, _ in results.values()] == ["passed"], output
    assert "test_suite.py:7: float64 (ranks 0, 1)" in output
    assert "incomplete" not in output


WITHOUT = """
import os, sys, pytest

@pytest.mark.npu
def test_nothing_changed():
    assert not {"torch", "torch_npu_go", "_torch_npu_go._native"} & sys.modules.keys()
    assert not [name for name in os.environ if "NPU_GO" in name]

@pytest.mark.npu(ranks=2)
def test_ranked():
    assert False
"""


def test_without_the_option_it_is_inert(tmp_path, monkeypatch):
    for name in [name for name in os.environ if "NPU_GO" in name]:
        monkeypatch.delenv(name)
    output, results = run_pytest(tmp_path, WITHOUT)
    assert results["test_nothing_changed"][0] == "passed", output
    assert results["test_ranked"][0] == "skipped" and "--npu" in results["test_ranked"][1]
    assert "Ascend" not in output
