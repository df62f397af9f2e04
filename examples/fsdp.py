"""FSDP in a script written for CUDA. The import maps it to `npu` and `hccl`.

torchrun --nproc_per_node 2 examples/fsdp.py
"""

import os

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import fully_shard

import torch_npu_go  # noqa: F401

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(16, 64), nn.GELU(), nn.Linear(64, 2)).cuda()
for module in (model[0], model[2], model):
    fully_shard(module)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)

torch.manual_seed(dist.get_rank())
for step in range(41):
    x = torch.randn(64, 16, device="cuda")
    loss = nn.functional.mse_loss(model(x), x[:, :2] - x[:, 2:4])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 10 == 0 and dist.get_rank() == 0:
        print(f"step {step} on {loss.device} over {dist.get_backend()}: loss {loss.item():.4f}")

dist.destroy_process_group()
