"""Small models of many architectures, each with inputs. Nothing is downloaded."""

import inspect

import torch

# Whichever of these a config has.
SMALL = {
    "hidden_size d_model n_embd dim embed_dim emb_dim embedding_size word_embed_proj_dim": 64,
    "intermediate_size ffn_dim d_ff hidden_dim moe_intermediate_size ffn_hidden_size": 64,
    "encoder_ffn_dim decoder_ffn_dim shared_expert_intermediate_size pooler_hidden_size": 64,
    "num_hidden_layers num_layers n_layer encoder_layers decoder_layers num_decoder_layers": 2,
    "num_attention_heads n_head num_heads encoder_attention_heads decoder_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim d_kv kv_lora_rank q_lora_rank v_head_dim qk_rope_head_dim qk_nope_head_dim": 16,
    "num_experts num_local_experts n_routed_experts": 4,
    "num_experts_per_tok": 2,
    "n_group topk_group first_k_dense_replace": 1,
    "vocab_size": 128,
    "pad_token_id bos_token_id eos_token_id decoder_start_token_id": 0,
    "rotary_dim": 8,
}


def from_transformers(kind, model_type, **settings):
    import transformers

    def small(config):
        given = config.to_dict()
        sizes = {name: size for names, size in SMALL.items() for name in names.split()}
        return {
            name: size
            for name, size in sizes.items()
            if name in given and not isinstance(given[name], list | tuple)
        } | {name: small(getattr(config, name)) for name in config.sub_configs if given.get(name)}

    usual = transformers.AutoConfig.for_model(model_type)
    config = transformers.AutoConfig.for_model(model_type, **small(usual) | settings)
    model = getattr(transformers, f"AutoModel{kind}").from_config(config)
    tokens = torch.randint(3, 100, (2, 16))
    padding = torch.arange(16) < torch.tensor([[16], [11]])
    side = getattr(getattr(config, "vision_config", config), "image_size", 64)
    offered = {
        "input_ids": lambda: tokens,
        "decoder_input_ids": lambda: tokens,
        "pixel_values": lambda: torch.randn(2, 3, side, side),
        "input_values": lambda: torch.randn(2, 8000),
        "input_features": lambda: torch.randn(2, 80, 2 * config.max_source_positions),
    }
    taken = inspect.signature(model.forward).parameters
    inputs = {name: make() for name, make in offered.items() if name in taken}
    if "input_ids" in inputs:
        inputs["attention_mask"] = padding.long()
    if kind.endswith("LM"):
        inputs["labels"] = tokens.masked_fill(~padding, -100)
    return model, inputs


def from_timm(name, side=64, **settings):
    import timm

    return timm.create_model(name, num_classes=10, **settings), {"x": torch.randn(2, 3, side, side)}


def loss_of(model, inputs, device, dtype):
    inputs = {
        name: value.to(device, dtype if value.is_floating_point() else None)
        for name, value in inputs.items()
    }
    output = model.to(device, dtype)(**inputs)
    first = output if isinstance(output, torch.Tensor) else output[0]
    return first if first.dim() == 0 else first.float().square().mean()
