"""Fine-tunes distilgpt2 on a lighthouse keeper's log, with FSDP on `npu` and `hccl`.

Start it with `make demo`, or `torchrun --nproc_per_node 2 examples/demo/finetune.py`.
"""

import argparse
import os
import time
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import transformers
from torch.distributed.fsdp import fully_shard

import torch_npu_go  # noqa: F401

PRETRAINED = "distilbert/distilgpt2"
TEXT = Path(__file__).with_name("lighthouse.txt")
ROWS_PER_RANK, ROW_LENGTH = 2, 64


def say(message: str) -> None:
    if dist.get_rank() == 0:
        print(message, flush=True)


def load_model(text: str) -> tuple[Any, list[int], float]:
    """Return a model, the text as its tokens, and a learning rate that suits it."""
    try:
        model = transformers.AutoModelForCausalLM.from_pretrained(PRETRAINED)
        tokens = transformers.AutoTokenizer.from_pretrained(PRETRAINED)(text).input_ids
    except (OSError, RuntimeError):
        model = None
    loaded_everywhere = torch.tensor(int(model is not None), device="npu")
    dist.all_reduce(loaded_everywhere, dist.ReduceOp.MIN)
    if loaded_everywhere:
        say(f"Fine-tuning {PRETRAINED}.")
        return model, tokens, 2e-4
    say(f"Could not get {PRETRAINED} from the model hub. Training a small fresh model instead.")
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=256, n_embd=128, n_layer=2, n_head=4)
    return transformers.GPT2LMHeadModel(config), list(text.encode()), 2e-3


def shard(model: Any) -> Any:
    for block in model.transformer.h:
        fully_shard(block)
    return fully_shard(model)


def mean_loss(model: Any, rows: torch.Tensor) -> tuple[torch.Tensor, float]:
    """Return this rank's loss, and the mean over all ranks."""
    loss = model(rows, labels=rows, use_cache=False).loss
    mean = loss.detach().clone()
    dist.all_reduce(mean, dist.ReduceOp.AVG)
    return loss, mean.item()


@torch.no_grad()
def evaluate(model: Any, rows: torch.Tensor) -> float:
    _, loss = mean_loss(model.eval(), rows)
    model.reshard()
    return loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=12)
    parser.add_argument("--checkpoint", type=Path, default=Path("build/demo-checkpoint"))
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("hccl")
    model, tokens, learning_rate = load_model(TEXT.read_text())
    model = shard(model)
    say(f"{dist.get_world_size()} ranks, each with one {torch.npu.get_device_name()}.")

    torch.manual_seed(dist.get_rank())
    all_rows = torch.tensor(tokens).unfold(0, ROW_LENGTH, 1)

    def draw_rows() -> torch.Tensor:
        return all_rows[torch.randint(len(all_rows), (ROWS_PER_RANK,))].npu()

    probe = draw_rows()
    loss_before = evaluate(model, probe)
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=learning_rate, fused=True)
    began = time.monotonic()
    for step in range(1, options.steps + 1):
        loss, mean = mean_loss(model, draw_rows())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        say(f"step {step:2}/{options.steps}  loss {mean:.3f}  {time.monotonic() - began:3.0f} s")
    loss_after = evaluate(model, probe)
    say(f"Loss on a fixed sample went from {loss_before:.3f} to {loss_after:.3f}.")
    say(f"Peak memory on npu:0 was {torch.npu.max_memory_allocated() / 2**20:.0f} MiB.")

    dcp.save(model.state_dict(), checkpoint_id=options.checkpoint)
    say(f"Saved a checkpoint to {options.checkpoint}.")
    blank = shard(transformers.GPT2LMHeadModel(model.config))
    state = blank.state_dict()
    dcp.load(state, checkpoint_id=options.checkpoint)
    blank.load_state_dict(state)
    loss_reloaded = evaluate(blank, probe)
    say(f"Loaded it into a blank model, whose loss is {loss_reloaded:.3f}.")
    dist.destroy_process_group()
    if abs(loss_reloaded - loss_after) > 1e-5:
        raise SystemExit("The checkpoint does not reproduce the trained model.")


if __name__ == "__main__":
    main()
