"""The smallest FSDP job: two 2x2 layers, built on the CPU. Writes each rank's losses."""

import functools
import json
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel, ShardingStrategy
from torch.distributed.fsdp.wrap import size_based_auto_wrap_policy

import torch_npu_go  # noqa: F401

# isort: split
import torch_npu  # noqa: F401


def build():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))


def losses_of(model, device):
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    losses = []
    for _ in range(5):
        optimizer.zero_grad()
        loss = model(torch.ones(2, 2).to(device)).sum()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


if __name__ == "__main__":
    local_rank = int(os.environ["LOCAL_RANK"])
    torch.npu.set_device(local_rank)
    dist.init_process_group("hccl")
    sharded = FullyShardedDataParallel(
        build(),
        sharding_strategy=ShardingStrategy.FULL_SHARD,
        auto_wrap_policy=functools.partial(size_based_auto_wrap_policy, min_num_params=1),
        device_id=torch.device("npu", local_rank),
    )
    Path(sys.argv[1], f"{local_rank}.json").write_text(json.dumps(losses_of(sharded, "npu")))
    dist.destroy_process_group()
