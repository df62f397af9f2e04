"""DistributedDataParallel on `npu` and `hccl`, with mixed precision.

torchrun --nproc_per_node 2 examples/ddp.py
"""

import os

import torch
import torch.distributed as dist
from torch import nn

import torch_npu_go  # noqa: F401

device = torch.device("npu", int(os.environ["LOCAL_RANK"]))
torch.npu.set_device(device)
dist.init_process_group("hccl")

torch.manual_seed(0)
layers = nn.Sequential(nn.Linear(16, 64), nn.GELU(), nn.Linear(64, 1)).to(device)
model = nn.parallel.DistributedDataParallel(layers, device_ids=[device])
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
scaler = torch.amp.GradScaler("npu")

torch.manual_seed(dist.get_rank())
for step in range(41):
    x = torch.randn(64, 16, device=device)
    with torch.autocast("npu", torch.float16):
        loss = nn.functional.mse_loss(model(x), x[:, :1] - x[:, 1:2])
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    if step % 10 == 0 and dist.get_rank() == 0:
        print(f"step {step} on {loss.device} over {dist.get_backend()}: loss {loss.item():.4f}")

dist.destroy_process_group()
