"""Lightning's Trainer for four GPUs, in strict mode, against plain PyTorch on the CPU."""

import json

import lightning_job
import pytest
import torch

from support.libraries import installed_apart, run_strictly

pytestmark = pytest.mark.long


def losses_on_the_cpu():
    net, x, y = lightning_job.make_problem()
    optimizer = lightning_job.make_optimizer(net.parameters())
    for _ in range(lightning_job.STEPS):
        loss = torch.nn.functional.mse_loss(net(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item()


@pytest.mark.parametrize("strategy", ["fsdp", "deepspeed_stage_2"])
def test_it_trains_in_bfloat16_and_resumes(strategy, tmp_path):
    packages = installed_apart("lightning")
    run_strictly([lightning_job.__file__, strategy], packages, tmp_path, lightning_job.RANKS)
    losses, resumed = json.loads((tmp_path / "losses.json").read_text())
    assert losses == pytest.approx(list(losses_on_the_cpu()), rel=0.03)
    assert resumed == pytest.approx(losses[lightning_job.STEPS // 2 :], rel=1e-3)
