"""Wrote the files beside it, with commit 8243b5e installed. Never write them with another.

torch-npu-go run --report report.json -- python released_job.py .
"""

import sys
from pathlib import Path

import torch
import torch.distributed as dist

import torch_npu_go  # noqa: F401 # isort: skip
import torch_npu


def build():
    model = torch.nn.Sequential(torch.nn.Linear(6, 5), torch.nn.Tanh(), torch.nn.Linear(5, 2)).npu()
    return model, torch_npu.optim.NpuFusedAdamW(model.parameters(), lr=0.05)


def train(model, optimizer, own_generator):
    """Uniform draws, which unlike dropout's are the same on every processor."""
    for _ in range(3):
        inputs = torch.rand(4, 6, device="npu")
        targets = torch.rand(4, 2, device="npu", generator=own_generator)
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()
    return {name: value.cpu() for name, value in model.state_dict().items()}


def samples():
    whole = torch.arange(24.0, device="npu:1").view(4, 6)
    tiled = torch_npu.npu_format_cast(whole.half(), torch_npu.Format.FRACTAL_NZ)
    return {
        "whole": whole,
        "view": whole[1:, ::2],
        "tiled": tiled,
        "tag": torch_npu.get_npu_format(tiled),
        "others": [whole.to(dtype) for dtype in (torch.bfloat16, torch.int64, torch.bool)],
    }


def give_the_report_one_of_each():
    torch.ones(2, device="npu").double()
    dist.init_process_group("hccl", store=dist.HashStore(), rank=0, world_size=1)
    dist.all_reduce(torch.ones(8, device="npu"))
    dist.destroy_process_group()


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    torch.manual_seed(7)
    model, optimizer = build()
    generator = torch.Generator("npu").manual_seed(8)
    train(model, optimizer, generator)
    state = {
        "model": model.state_dict(),
        "optimizer": optimizer.state_dict(),
        "generators": [torch.npu.get_rng_state(), generator.get_state()],
        "samples": samples(),
    }
    torch.save(state, folder / "checkpoint.pt")
    torch.save((model, optimizer), folder / "objects.pt")
    torch.save(train(model, optimizer, generator), folder / "three_steps_later.pt")
    give_the_report_one_of_each()
