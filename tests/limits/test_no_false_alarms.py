"""Models that people train on Ascend must pass strict mode, forward and backward, in bfloat16."""

import copy
import warnings
from functools import partial

import pytest
import torch
from architectures import from_timm, from_transformers, loss_of

from support.libraries import case
from support.processes import run_fresh


def several(make, names, **settings):
    return {name: partial(make, name, **settings) for name in names.split()}


def transformers(kind, names, **settings):
    return several(partial(from_transformers, kind), names, **settings)


DECODERS = {
    **transformers("ForCausalLM", "llama qwen3 gemma2 gpt2 gpt_neox gptj opt bloom phi3 glm4"),
    **transformers("ForCausalLM", "mixtral qwen3_moe gpt_oss mamba"),
    **transformers("ForCausalLM", "deepseek_v3", num_key_value_heads=4),
    **transformers("ForCausalLM", "llama4_text", intermediate_size_mlp=64),
}
OTHERS = {
    **transformers("ForMaskedLM", "bert roberta deberta-v2 modernbert"),
    **transformers("ForSeq2SeqLM", "t5 bart"),
    **transformers("", "vit dinov2", image_size=56),
    **transformers("", "clip"),
    **transformers("", "whisper", max_source_positions=16),
    **transformers("", "wav2vec2", conv_dim=[32] * 7),
}
VISION = {
    **several(from_timm, "resnet10t mobilenetv3_small_050 test_efficientnet test_convnext"),
    **several(from_timm, "regnety_002 test_nfnet mobilevit_xxs edgenext_xx_small ghostnet_050"),
    **several(from_timm, "densenet121", block_config=(1, 1, 1, 1)),
    **several(from_timm, "test_vit eva02_tiny_patch14_224", side=112, img_size=112, depth=2),
    **several(from_timm, "swin_tiny_patch4_window7_224", side=224, depths=(2, 1, 1, 1)),
}
FAMILIES = {"decoders": DECODERS, "others": OTHERS, "vision": VISION}


def check(make):
    torch.manual_seed(0)
    model, inputs = make()
    expected = loss_of(copy.deepcopy(model).eval(), inputs, "cpu", torch.float32)
    found = loss_of(model.eval(), inputs, "npu", torch.bfloat16)
    assert found.item() == pytest.approx(expected.item(), rel=0.1)
    loss_of(model.train(), inputs, "npu", torch.bfloat16).backward()
    gradients = [p.grad.cpu() for p in model.parameters() if p.grad is not None]
    assert gradients and all(gradient.isfinite().all() for gradient in gradients)


def check_family(family):
    warnings.simplefilter("ignore")  # of slow paths, which strict mode lets by
    for name, make in FAMILIES[family].items():
        with case(name):
            check(make)


@pytest.mark.parametrize("family", FAMILIES)
def test_strict_mode_refuses_nothing(family):
    run_fresh(check_family, family, env={"TORCH_NPU_GO_STRICT": "1"}, timeout=550)
