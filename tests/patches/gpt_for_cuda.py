"""Trains a small GPT as one would on GPUs. One line, the import below, is not CUDA's."""

import argparse
import json
import os

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import torch_npu_go  # noqa: F401

VOCABULARY, CONTEXT, WIDTH, HEADS = 16, 8, 32, 4


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH), nn.Dropout(0.1)
        )

    def forward(self, x):
        q, k, v = self.qkv(self.norm1(x)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(self.norm2(x))


class GPT(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.Sequential(Block(), Block(), nn.LayerNorm(WIDTH))
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens):
        positions = torch.arange(tokens.size(1), device="cuda")
        return self.head(self.blocks(self.tokens(tokens) + self.positions(positions)))


def train(folder, epochs, resume):
    local_rank = int(os.environ["LOCAL_RANK"])
    torch.manual_seed(0)
    model = DistributedDataParallel(GPT().cuda(), device_ids=[local_rank])
    device = next(model.parameters()).device
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2, fused=device.type == "cuda")
    scaler = torch.amp.GradScaler("cuda", init_scale=256, growth_interval=3)

    counting = (torch.arange(32)[:, None] + torch.arange(CONTEXT + 1)) % VOCABULARY
    data = TensorDataset(counting[:, :-1], counting[:, 1:])
    sampler = DistributedSampler(data)
    loader = DataLoader(data, batch_size=4, sampler=sampler, pin_memory=True, num_workers=1)

    path, first_epoch = os.path.join(folder, f"rank{dist.get_rank()}.pt"), 0
    if resume:
        saved = torch.load(path, map_location=f"cuda:{local_rank}")
        model.module.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        scaler.load_state_dict(saved["scaler"])
        torch.cuda.set_rng_state(saved["random"].cpu())
        first_epoch = saved["epochs"]

    losses = []
    for epoch in range(first_epoch, epochs):
        sampler.set_epoch(epoch)
        for batch in loader:
            inputs, targets = (part.cuda(non_blocking=True) for part in batch)
            with torch.autocast("cuda", torch.float16, enabled=inputs.is_cuda):
                logits = model(inputs)
                loss = F.cross_entropy(logits.flatten(0, 1), targets.flatten())
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
            loss = loss.detach()
            dist.all_reduce(loss, dist.ReduceOp.AVG)
            losses.append(loss.item())

    torch.cuda.synchronize()
    parts = {"model": model.module, "optimizer": optimizer, "scaler": scaler}
    state = {name: part.state_dict() for name, part in parts.items()}
    torch.save({**state, "random": torch.cuda.get_rng_state(), "epochs": epochs}, path)
    return {
        "losses": losses,
        "logits": str(logits.dtype),
        "scale": scaler.get_scale(),
        "fused": optimizer.defaults["fused"],
        "pinned": batch[0].is_pinned(),
        "device": str(device),
        "backend": dist.get_backend(),
    }


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder")
    parser.add_argument("runs", nargs="+", help="epochs to reach; a leading + resumes")
    arguments = parser.parse_args()
    assert torch.cuda.is_available(), "this script needs a GPU"
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl")
    reports = [train(arguments.folder, int(run), run.startswith("+")) for run in arguments.runs]
    if dist.get_rank() == 1:
        print(json.dumps(reports))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
