"""DeepSpeed ZeRO on its NPU accelerator.

deepspeed --num_gpus 2 examples/deepspeed_zero.py --stage 3
torchrun --nproc_per_node 2 examples/deepspeed_zero.py --stage 2 --offload
"""

import torch_npu_go  # noqa: F401  (first, because DeepSpeed chooses its accelerator on import)

# isort: split
import argparse

import deepspeed
import torch
import torch.distributed as dist
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--stage", type=int, choices=(1, 2, 3), default=2)
parser.add_argument("--offload", action="store_true", help="keep the optimizer on the CPU")
parser.add_argument("--local_rank", help="passed by the deepspeed launcher")
options = parser.parse_args()

torch.manual_seed(0)
engine, *_ = deepspeed.initialize(
    model=nn.Sequential(nn.Linear(16, 64), nn.GELU(), nn.Linear(64, 1)),
    config={
        "train_micro_batch_size_per_gpu": 64,
        "optimizer": {"type": "AdamW", "params": {"lr": 1e-2}},
        "bf16": {"enabled": True},
        "zero_optimization": {
            "stage": options.stage,
            "reduce_bucket_size": 1_000_000,
            "offload_optimizer": {"device": "cpu" if options.offload else "none"},
        },
    },
)

torch.manual_seed(dist.get_rank())
for step in range(41):
    x = torch.randn(64, 16, device=engine.device, dtype=torch.bfloat16)
    loss = nn.functional.mse_loss(engine(x), x[:, :1] - x[:, 1:2])
    engine.backward(loss)
    engine.step()
    if step % 10 == 0 and dist.get_rank() == 0:
        print(f"step {step} on {loss.device} over {dist.get_backend()}: loss {loss.item():.4f}")

dist.destroy_process_group()
