"""Jobs that no host could hold, against published figures and against arithmetic."""

import re
import sys
from pathlib import Path

import pytest

from support.planning import answer, plan_source

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
GIB = 1 << 30
# A plan that takes more real memory than this is stopped.
LITTLE_RAM = {"TORCH_NPU_GO_PLAN_RAM": "1.5GiB"}


def plan(folder, options, *script, env=None):
    how = {"env": LITTLE_RAM | (env or {}), "check": False, "timeout": 550}
    return answer(folder, options, [sys.executable, *script], **how)


def plan_llama_8b(folder, options):
    env = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
    return plan(folder, options, Path(__file__).with_name("published_job.py"), env=env)


# pytorch/torchtitan, benchmarks/llama3_h100_202412_torchtitan.md, tables 1 and 3. They give the
# peak reserved, which depends on the card's size, since a full card gives up its cache.
@pytest.mark.parametrize(("ranks", "published"), [(8, 82.4), (128, 67.0)])
def test_llama_8b_reserves_what_torchtitan_published(tmp_path, ranks, published):
    planned = plan_llama_8b(tmp_path, f"--ranks {ranks} --memory 96GiB")
    assert planned.status == 0, planned.stderr
    (card,) = planned.report["memory"]
    assert card["peak_reserved_bytes"] / GIB == pytest.approx(published, rel=0.06)


def test_that_job_does_not_fit_eight_910b3(tmp_path):
    planned = plan_llama_8b(tmp_path, "--ranks 8 --chip 910B3")
    assert (planned.status, planned.report["plan"]["fits"]) == (3, False), planned.stderr
    assert "Does not fit, by" in planned.stderr


@pytest.mark.parametrize("way", [[], ["--zero"]], ids=["fsdp2", "zero3"])
@pytest.mark.parametrize("ranks", [64, 1024])
def test_the_example_holds_its_share_of_the_model(tmp_path, ranks, way):
    planned = plan(tmp_path, f"--ranks {ranks}", ROOT / "examples/llama_70b.py", *way)
    assert (planned.status, planned.report["plan"]["steps"]) == (0, 3), planned.stderr
    made_of, share = planned.report["memory"][0]["made_of_bytes"], 70.55e9 / ranks
    # A float32 weight and Adam's two moments. ZeRO also keeps the weight in bfloat16.
    held = made_of["parameters"] + made_of["optimizer_state"]
    assert held == pytest.approx((14 if way else 12) * share, rel=0.02)
    if not way:
        assert planned.report["plan"]["host_bytes"] == pytest.approx(4 * 70.55e9, rel=0.02)


def test_an_offloaded_optimizer_counts_for_the_host_and_takes_none_of_it(tmp_path):
    source = """
        import deepspeed, torch
        zero = {"stage": 3, "offload_optimizer": {"device": "cpu", "pin_memory": True}}
        config = {"train_micro_batch_size_per_gpu": 1, "bf16": {"enabled": True}}
        config |= {"optimizer": {"type": "AdamW"}, "zero_optimization": zero}
        model = torch.nn.Sequential(*(torch.nn.Linear(1 << 14, 1 << 14) for _ in range(8)))
        engine, *_ = deepspeed.initialize(model=model, config=config)
        while True:
            engine.backward(engine(torch.ones(1, 1 << 14).bfloat16().cuda()).sum())
            engine.step()
    """
    planned = plan_source(tmp_path, "--ranks 2", source, env=LITTLE_RAM, timeout=550)
    # Half of 2 Gi parameters, each with a float32 copy and two moments.
    assert planned.report["plan"]["host_bytes"] >= 12 * GIB
    assert planned.peaks[0] < 12 * GIB and "CPUAdamBuilder" in planned.assumed


def test_the_readme_shows_the_examples_answer(tmp_path):
    shown = re.search(r"\$ torch-npu-go plan (.*) -- python (.*)\n([^`]*)", README.read_text())
    planned = plan(tmp_path, shown[1], ROOT / shown[2])
    printed = planned.stderr.replace(f"{ROOT}/", "").splitlines()
    assert [line for line in shown[3].splitlines() if line not in (*printed, "...")] == []
