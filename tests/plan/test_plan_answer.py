"""The answer of a plan, against formulas and against real runs."""

import json
import sys

import pytest

from support.planning import answer, plan_source

MIB = 1 << 20
WIDTH, LAYERS, BATCH = 512, 4, 4096
WEIGHTS = LAYERS * WIDTH * WIDTH * 4

TRAINING = f"""\
import os, torch
layers = [torch.nn.Linear({WIDTH}, {WIDTH}, bias=False) for _ in range({LAYERS})]
model = torch.nn.Sequential(*layers).cuda()
if "RANK" in os.environ:
    torch.distributed.init_process_group("nccl")
    model = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.Adam(model.parameters())
for _ in range(2 + ("RANK" in os.environ)):
    x = torch.ones({BATCH}, {WIDTH}, device="cuda")
    model(x).sum().backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=False)
"""


def test_the_peak_and_the_traffic_are_what_the_formulas_say(tmp_path):
    env = {"PYTORCH_NPU_ALLOC_CONF": "expandable_segments:True"}  # no block keeps a remainder
    planned = plan_source(tmp_path, "--ranks 64", TRAINING, env=env)
    report = planned.report
    [card] = report["memory"]
    made_of = card["made_of_bytes"]
    assert sum(made_of.values()) == card["peak_allocated_bytes"]
    # The peak comes in the backward pass of the last layer but one.
    expected = {
        "parameters": WEIGHTS,
        "gradients": 2 * WEIGHTS + WEIGHTS / LAYERS,  # DDP's buckets, and one to be added
        "optimizer_state": 2 * WEIGHTS,
        "activations": (LAYERS - 1) * BATCH * WIDTH * 4,
        "temporaries": 2 * BATCH * WIDTH * 4,
    }
    assert {role: made_of[role] for role in expected} == pytest.approx(expected, abs=8192)
    assert {(10, "activations"), (11, "optimizer_state"), (3, "parameters")} < {
        (line["line"], line["role"]) for line in card["lines"]
    }
    assert card["hccl_bytes"] == 400 * MIB
    outside = card["hccl_bytes"] + card["runtime_bytes"]
    assert card["peak_allocated_bytes"] <= card["needed_bytes"] - outside
    assert card["needed_bytes"] - outside <= card["peak_reserved_bytes"] + 2 * MIB
    [group] = report["plan"]["groups"]
    assert (group["members"], group["size"]) == ("0-63", 64)
    assert {c["collective"]: c["bytes"] for c in group["collectives"]} == {"all_reduce": WEIGHTS}
    assert (report["verdict"], report["plan"]["fits"], card["rank"]) == ("runs", True, 0)
    assert "torch-npu-go: Fits, with " in planned.stderr and "workspaces" in planned.stderr
    assert "is spared" not in planned.stderr


def test_the_answer_tells_of_warnings_and_of_what_a_small_card_is_spared(tmp_path):
    source = "import torch; torch.ones(8).cuda().double()"
    report = plan_source(tmp_path, "--memory 4GiB", source).report
    assert report["headline"].endswith("of 4.00 GiB. 1 line deserves a look.")
    assert "HCCL's buffers" in report["plan"]["unknown"][-1]


def test_a_real_run_fits_in_what_a_plan_needs_and_not_in_less(tmp_path):
    planned = plan_source(tmp_path, "--memory 32MiB --report page.html", TRAINING, check=False)
    assert (planned.status, planned.report["verdict"]) == (3, "does_not_fit")
    assert "<h1>Does not fit, by " in (tmp_path / "page.html").read_text()
    needed = planned.report["memory"][0]["needed_bytes"]

    def run(memory):
        command = [sys.executable, "script.py"]
        return answer(tmp_path, f"--memory {memory}B", command, subcommand="run", check=False)

    real = run(needed)
    assert (real.status, real.peaks) == (0, pytest.approx(planned.peaks, rel=0.01))
    [crash] = run(needed - 2 * MIB).report["findings"]
    assert crash["rule"] == "crash/out_of_memory", json.dumps(crash)


FUSED_COLLECTIVES = """\
import torch, torch.distributed as dist, torch_npu
dist.init_process_group("hccl")
hcom = dist.group.WORLD._get_backend(torch.device("npu")).get_hccl_comm_name(0)
x, w = torch.ones(2, 512, 1024, dtype=torch.float16, device="npu")
experts = {"group_ep": hcom, "ep_world_size": 8, "ep_rank_id": 0, "moe_expert_num": 64}
optimizer = torch.optim.SGD([torch.ones(1, device="npu", requires_grad=True)])
for _ in range(3):
    y = torch_npu.npu_all_gather_base_mm(x, w.T, hcom, 8)[0]
    torch_npu.npu_mm_reduce_scatter_base(y, w, hcom, 8)
    y = torch_npu.npu_alltoallv_gmm(x, w.T[None], hcom, 8, [64] * 8, [64] * 8)[0]
    torch_npu.npu_gmm_alltoallv(y, w[None], hcom, 8, [64] * 8, [64] * 8)
    shares, ids, _ = torch_npu.npu_moe_gating_top_k(x[:, :64], 2)
    assert ids.flatten().bincount().tolist() == [16] * 64
    rows, _, note, _, counts, *_ = torch_npu.npu_moe_distribute_dispatch_v2(x, ids, **experts)
    torch_npu.npu_moe_distribute_combine_v2(rows, ids, note, counts, shares.float(), **experts)
    optimizer.step()
"""


def test_fused_operators_count_their_traffic(tmp_path):
    planned = plan_source(tmp_path, "--ranks 8 --chip 910_9391", FUSED_COLLECTIVES)
    [group] = planned.report["plan"]["groups"]
    assert {c["collective"]: c["bytes"] for c in group["collectives"]} == {
        "all_gather": 8 * MIB,
        "reduce_scatter": 8 * MIB,
        "all_to_all": 2 * MIB + 2 * 2 * MIB,  # each token, and then each token's two slots
    }
