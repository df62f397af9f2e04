"""transformers' Trainer with PEFT's LoRA, through accelerate."""

import os
import sys
from unittest import mock

import lora_job
import pytest

from support.libraries import PRETRAINED, STRICT, case, free_port, run_launched, save_tiny_model
from support.processes import run_command


def zero(stage):
    batches = dict.fromkeys(("train_micro_batch_size_per_gpu", "gradient_clipping"), "auto")
    return {"zero_optimization": {"stage": stage, "reduce_bucket_size": 10_000}, **batches}


STRATEGIES = {
    "ddp": ("MULTI_NPU", {}),
    "ddp with the fused optimizer": ("MULTI_NPU", {"optim": "adamw_torch_npu_fused"}),
    "fsdp2": ("FSDP", {"fsdp": True, "fsdp_config": {"version": 2}}),
    "zero2": ("DEEPSPEED", {"deepspeed": zero(2), "gradient_checkpointing": True}),
}


def train_with_each_strategy(rank, folder):
    from accelerate.state import AcceleratorState

    model = save_tiny_model(folder / f"model{rank}")
    expected = lora_job.losses_on_the_cpu(model)
    for name, (distributed_type, options) in STRATEGIES.items():
        # accelerate keeps its choices in the environment and in shared state.
        with case(name), mock.patch.dict(os.environ):
            lora_job.check(model, folder / name, distributed_type, expected, **options)
        AcceleratorState._reset_state(reset_partial_state=True)


@pytest.mark.parametrize("mapped", [True, False])
def test_a_tiny_model_follows_the_cpu_and_resumes(mapped, tmp_path):
    run_launched(train_with_each_strategy, tmp_path, mapped=mapped)


LAUNCHES = {
    "MULTI_NPU": "--multi_gpu",
    "FSDP": "--use_fsdp --fsdp_version 2 --fsdp_auto_wrap_policy TRANSFORMER_BASED_WRAP",
    "DEEPSPEED": "--use_deepspeed --zero_stage 2 --gradient_clipping 1.0",
}


@pytest.mark.long
@pytest.mark.parametrize("mapping", ["1", "0"])
@pytest.mark.parametrize("distributed_type", LAUNCHES)
def test_a_pretrained_model_under_accelerate_launch(distributed_type, mapping, tmp_path):
    launcher = [sys.executable, "-m", "accelerate.commands.launch"]
    launcher += [*LAUNCHES[distributed_type].split(), "--num_processes", 2]
    job = [lora_job.__file__, PRETRAINED, tmp_path, distributed_type]
    command = [*launcher, "--main_process_port", free_port(), *job]
    run_command(command, env=STRICT | {"TORCH_NPU_GO_CUDA": mapping}, timeout=580)
    assert (tmp_path / "resumed" / f"checkpoint-{lora_job.STEPS}").is_dir()


def ask_for_tf32(_rank, folder):
    import torch
    import transformers

    chosen = []
    for tf32 in (True, False):
        transformers.TrainingArguments(folder, tf32=tf32, report_to=[])
        chosen.append(torch.npu.matmul.allow_hf32)
    return chosen


def test_the_tf32_argument_chooses_hf32(tmp_path):
    assert run_launched(ask_for_tf32, tmp_path, ranks=1) == [[True, False]]
