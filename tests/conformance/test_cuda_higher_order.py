"""The higher-order ops behind compiled checkpoints, `cond` and `flex_attention` take the card."""

import pytest
import torch

pytestmark = pytest.mark.since("2.7")


def test_an_op_is_replayed_with_the_random_state_that_it_met():
    from torch._prims.rng_prims import run_and_save_rng_state, run_with_rng_state

    def read_seed(_):
        return torch.cuda.initial_seed()

    x = torch.empty(1, device="cuda")
    torch.cuda.manual_seed(5)
    state, seed = run_and_save_rng_state(read_seed, x)
    torch.cuda.manual_seed(6)
    assert (seed, run_with_rng_state(state, read_seed, x), read_seed(x)) == (5, 5, 6)


def test_flex_attention_is_traced_under_autocast():
    from torch._dynamo.backends.common import aot_autograd
    from torch.nn.attention.flex_attention import flex_attention

    targets = []

    def only_trace(graph, _inputs):
        targets.extend(node.target for node in graph.graph.nodes)
        return lambda *_: [torch.empty_like(q)]

    torch.compiler.reset()
    attend = torch.compile(
        lambda q, k, v: flex_attention(q, k, v).clone(),
        backend=aot_autograd(fw_compiler=only_trace),
        fullgraph=True,
    )
    q, k, v = (torch.empty(1, 2, 16, 16, dtype=torch.bfloat16, device="cuda") for _ in range(3))
    with torch.autocast("cuda", torch.bfloat16):
        attend(q, k, v)
    assert torch.ops.higher_order.flex_attention in targets
