"""An FSDP job for torchrun, which saves a checkpoint after each step and resumes from it."""

import argparse
import itertools
import os
import signal
import subprocess
from pathlib import Path

import torch
import torch.distributed as dist

STEPS = 4


def network():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(8, 600), torch.nn.Tanh(), torch.nn.Linear(600, 600))


def train_step(model, step, share=lambda inputs: inputs):
    inputs = share(torch.randn(8, 8, generator=torch.Generator().manual_seed(step)))
    model.zero_grad()
    model(inputs).square().mean().backward()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter -= parameter.grad


def main(folder, kill_at, cut):
    from torch.distributed.fsdp import FullyShardedDataParallel

    import torch_npu_go  # noqa: F401

    torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("hccl")
    rank, size, checkpoint = dist.get_rank(), dist.get_world_size(), folder / "checkpoint"
    module, first = network(), 0
    if checkpoint.exists():
        weights, first = torch.load(checkpoint)
        module.load_state_dict(weights)
    print(f"rank {rank} starts at step {first}", flush=True)
    model = FullyShardedDataParallel(module, device_id=torch.npu.current_device())
    for step in range(first, STEPS):
        train_step(model, step, lambda inputs: inputs.chunk(size)[rank].npu())
        if (step, first, rank) == (kill_at, 0, 1):
            os.kill(os.getpid(), signal.SIGKILL)
        weights = {name: value.cpu() for name, value in model.state_dict().items()}
        if rank == 0:
            torch.save((weights, step + 1), checkpoint)
        dist.barrier()
    if cut:
        report_a_cut(cut, folder / f"error{rank}")
    dist.destroy_process_group()


def report_a_cut(interface, report):
    os.environ["HCCL_CONNECT_TIMEOUT"] = "5"
    group = dist.new_group()
    try:
        for turn in itertools.count():
            dist.all_reduce(torch.ones(1, device="npu"), group=group)
            if turn == 1 and dist.get_rank() == 0:  # by now every rank has connected
                subprocess.run(["ip", "link", "set", interface, "down"], check=True)
    except dist.DistBackendError as error:
        report.write_text(str(error))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kill-at", type=int, help="the step at which rank 1 dies, the first time")
    parser.add_argument("--cut", help="an interface that rank 0 takes down after training")
    main(**vars(parser.parse_args()))
