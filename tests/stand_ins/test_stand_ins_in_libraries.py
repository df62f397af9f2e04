"""Libraries that meet the stand-in for apex."""

import importlib.util

import pytest
import torch

from support.libraries import free_port
from support.processes import run_fresh

pytestmark = pytest.mark.long


def as_the_only_rank(function):
    env = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1", "TORCH_NPU_GO_STRICT": "1"}
    env |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    return run_fresh(function, env=env, timeout=400)


def steps_under_zero():
    import deepspeed
    from apex.optimizers import FusedAdam

    model, reference = (torch.nn.Linear(4, 4) for _ in range(2))
    reference.load_state_dict(model.state_dict())
    config = {"train_batch_size": 1, "zero_optimization": {"stage": 2}, "gradient_clipping": 0}
    optimizer = FusedAdam(model.parameters(), lr=0.1)
    engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=config)
    adam = torch.optim.Adam(reference.parameters(), lr=0.1)
    for x in torch.randn(3, 1, 4):
        engine.backward(engine(x.cuda()).square().sum())
        engine.step()
        adam.zero_grad()
        reference(x).square().sum().backward()
        adam.step()
    return model.weight.detach().cpu(), reference.weight.detach()


def test_zero_takes_fused_adam():
    torch.testing.assert_close(*as_the_only_rank(steps_under_zero))


def final_norms():
    from megatron.core import parallel_state, tensor_parallel
    from megatron.core.models.gpt.gpt_layer_specs import get_gpt_layer_local_spec
    from megatron.core.transformer import TransformerConfig
    from megatron.core.transformer.transformer_block import TransformerBlock

    torch.distributed.init_process_group("nccl")
    parallel_state.initialize_model_parallel()
    tensor_parallel.model_parallel_cuda_manual_seed(0)
    for kind in "LayerNorm", "RMSNorm":
        config = TransformerConfig(
            num_layers=1, hidden_size=16, num_attention_heads=2, normalization=kind
        )
        yield TransformerBlock(config, get_gpt_layer_local_spec(normalization=kind)).final_layernorm


def names_of_final_norms():
    return [type(norm).__name__ for norm in final_norms()]


@pytest.mark.skipif(not importlib.util.find_spec("megatron"), reason="Megatron is not installed")
def test_megatron_ends_a_model_in_the_norm_that_is_configured():
    assert as_the_only_rank(names_of_final_norms) == ["FusedLayerNorm", "RMSNorm"]
