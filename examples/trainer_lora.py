"""LoRA fine-tuning with transformers' Trainer. The launcher chooses how it is distributed.

accelerate launch --multi_gpu --num_processes 2 examples/trainer_lora.py
accelerate launch --use_fsdp --fsdp_version 2 --num_processes 2 examples/trainer_lora.py
accelerate launch --use_deepspeed --zero_stage 2 --num_processes 2 examples/trainer_lora.py
"""

import torch_npu_go  # noqa: F401  (first, because these libraries look for an NPU on import)

# isort: split
import argparse

import peft
import torch
import transformers

parser = argparse.ArgumentParser()
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
parser.add_argument("--output", default="lora-adapter", help="the folder for the adapter")
options = parser.parse_args()

arguments = transformers.TrainingArguments(
    options.output,
    max_steps=10,
    per_device_train_batch_size=1,
    learning_rate=3e-3,
    logging_steps=1,
    save_strategy="no",
)
tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
model = peft.get_peft_model(
    model, peft.LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear")
)

texts = [f"The keeper lit the lamp at {hour} and wound the clock." for hour in range(4, 10)]
rows = [{"input_ids": ids, "labels": ids} for ids in tokenizer(texts).input_ids]
trainer = transformers.Trainer(model, arguments, train_dataset=rows)
trainer.train()
trainer.save_model()

if trainer.is_world_process_zero():
    place = f"{arguments.device} over {torch.distributed.get_backend()}"
    for entry in trainer.state.log_history[:-1]:
        print(f"step {entry['step']} on {place}: loss {entry['loss']:.4f}")
trainer.accelerator.end_training()
