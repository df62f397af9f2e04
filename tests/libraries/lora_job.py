"""One rank of a LoRA fine-tuning, checked against the CPU and across a resume.

Run as `lora_job.py MODEL FOLDER DISTRIBUTED_TYPE` by `accelerate launch`, or imported.
"""

import sys
from pathlib import Path

import torch

STEPS, SAVED_AT, RATE, EPSILON = 4, 2, 2e-3, 1e-4
ROWS = torch.randint(3, 256, (2 * STEPS, 12), generator=torch.Generator().manual_seed(0))


def new_model(name, seed):
    import peft
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    torch.manual_seed(seed)
    config = peft.LoraConfig(task_type="CAUSAL_LM", target_modules=["q_proj", "v_proj"])
    return peft.get_peft_model(model, config)


def losses_on_the_cpu(name):
    model, losses = new_model(name, 0), []
    optimizer = torch.optim.AdamW(model.parameters(), RATE, eps=EPSILON, weight_decay=0)
    for batch in ROWS.split(2):
        loss = model(batch, labels=batch).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


def train(name, folder, distributed_type, checkpoint, options):
    import transformers

    arguments = transformers.TrainingArguments(
        folder,
        max_steps=STEPS,
        save_steps=SAVED_AT,
        per_device_train_batch_size=1,
        learning_rate=RATE,
        adam_epsilon=EPSILON,
        lr_scheduler_type="constant",
        train_sampling_strategy="sequential",
        logging_steps=1,
        disable_tqdm=True,
        **options,
    )
    rows = [{"input_ids": row, "labels": row} for row in ROWS]
    model = new_model(name, seed=1 if checkpoint else 0)
    trainer = transformers.Trainer(model, arguments, train_dataset=rows)
    trainer.train(checkpoint)
    assert trainer.accelerator.distributed_type == distributed_type
    assert trainer.accelerator.device == torch.device("npu", torch.distributed.get_rank())
    assert torch.distributed.get_backend() == "hccl"
    assert any(parameter.is_npu for parameter in model.parameters())
    torch.distributed.barrier()
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def check(name, folder, distributed_type, expected, **options):
    unbroken = train(name, folder / "unbroken", distributed_type, None, options)
    torch.testing.assert_close(unbroken, expected, rtol=0, atol=2e-4)
    checkpoint = folder / "unbroken" / f"checkpoint-{SAVED_AT}"
    resumed = train(name, folder / "resumed", distributed_type, str(checkpoint), options)
    assert resumed == unbroken


if __name__ == "__main__":
    import torch_npu_go  # noqa: F401

    name, folder, distributed_type = sys.argv[1:]
    check(name, Path(folder), distributed_type, losses_on_the_cpu(name))
    torch.distributed.destroy_process_group()
