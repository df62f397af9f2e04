"""Decoders on one process: generation, placement over cards, and flash attention."""

from unittest import mock

import pytest
import torch

from support.libraries import PRETRAINED, case, run_launched, save_tiny_model


def load(name, **options):
    import transformers

    options.setdefault("dtype", torch.float32)
    return transformers.AutoModelForCausalLM.from_pretrained(name, **options)


def generate(model, name):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
    prompts = tokenizer(
        ["The capital of France is", "One, two,"], padding=True, return_tensors="pt"
    )
    return model.generate(**prompts.to(model.device), max_new_tokens=8, do_sample=False).tolist()


def check_generation(_rank, name):
    import transformers

    assert transformers.is_torch_npu_available()
    expected = generate(load(name), name)
    spread = load(name, device_map="auto")
    assert {str(parameter.device) for parameter in spread.parameters()} == {"npu:0", "npu:1"}
    assert generate(spread, name) == expected


def check_one_card(_rank, name):
    assert generate(load(name, device_map="npu"), name) == generate(load(name), name)


def check_flash_attention(name):
    from transformers.integrations import npu_flash_attention as branch

    tokens = torch.randint(3, 256, (2, 10), device="npu")
    padding = torch.arange(10, device="npu") < torch.tensor([[10], [6]], device="npu")
    for layout, mask in (("BSND", torch.ones_like(padding)), ("TND", padding)):
        results = []
        real = branch.npu_fusion_attention
        with case(layout), mock.patch.object(branch, "npu_fusion_attention", wraps=real) as spy:
            for kind in ("flash_attention_2", "eager"):
                model = load(name, attn_implementation=kind, dtype=torch.float16).npu()
                output = model(tokens, attention_mask=mask, labels=tokens.masked_fill(~mask, -100))
                output.loss.backward()
                grad = model.model.layers[0].self_attn.k_proj.weight.grad
                results.append((output.logits[mask], grad))
            layouts = [call.kwargs.get("input_layout") or call.args[4] for call in spy.mock_calls]
            assert layouts == [layout] * 2
            for found, expected in zip(*results, strict=True):
                assert (found - expected).norm() < 0.01 * expected.norm()


def check_tiny_model(rank, folder):
    name = save_tiny_model(folder)
    check_generation(rank, name)
    check_one_card(rank, name)
    check_flash_attention(name)


@pytest.mark.parametrize("mapped", [True, False])
def test_a_tiny_model_agrees_with_the_cpu(mapped, tmp_path):
    run_launched(
        check_tiny_model, tmp_path, ranks=1, mapped=mapped, env={"TORCH_NPU_GO_DEVICES": "2"}
    )


@pytest.mark.long
@pytest.mark.parametrize("mapped", [True, False])
def test_a_pretrained_model_generates_the_cpus_tokens(mapped):
    run_launched(check_one_card, PRETRAINED, ranks=1, mapped=mapped)
    # The weights take 513 MiB.
    small_cards = {"TORCH_NPU_GO_DEVICES": "2", "TORCH_NPU_GO_MEMORY": "480MiB"}
    run_launched(check_generation, PRETRAINED, ranks=1, mapped=mapped, env=small_cards)
