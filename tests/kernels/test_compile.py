import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import torch_npu_go  # noqa: F401


@pytest.fixture(autouse=True)
def forget_compiled_code():
    yield
    torch.compiler.reset()


@pytest.mark.parametrize("mode", [None, "reduce-overhead"])
def test_the_default_backend_trains_as_the_cpu_does(mode):
    model = nn.Sequential(nn.Linear(4, 8), nn.GELU(), nn.LayerNorm(8), nn.Linear(8, 1))
    batches = [torch.randn(rows, 4) for rows in (3, 5)]
    expected = [torch.autograd.grad(model(x).sum(), list(model.parameters())) for x in batches]
    compiled = torch.compile(model.npu(), fullgraph=True, mode=mode)
    for x, gradients in zip(batches, expected, strict=True):
        loss = compiled(x.npu()).sum()
        assert "CompiledFunction" in loss.grad_fn.next_functions[0][0].name()
        got = torch.autograd.grad(loss, list(model.parameters()))
        torch.testing.assert_close(got, gradients, check_device=False)


def test_a_graph_with_no_npu_input_draws_from_the_npus_generator():
    def noise():
        return torch.rand(5, device="npu:1") * 2

    torch.manual_seed(0)
    expected = noise()
    torch.manual_seed(0)
    assert torch.equal(torch.compile(noise, fullgraph=True)(), expected)


def test_autocast_and_mutation_inside_a_graph():
    @torch.compile(fullgraph=True)
    def step(x):
        x.add_(1)
        with torch.autocast("npu", torch.bfloat16):
            return x @ x

    x = torch.zeros(2, 2, device="npu")
    result = step(x)
    assert (result.dtype, result.sum().item(), x.sum().item()) == (torch.bfloat16, 8, 4)


@pytest.mark.parametrize("device", ["npu:0", "npu:1"])
def test_a_compiled_checkpoint_replays_its_dropout(device):
    def block(x):
        return (F.dropout(x, 0.5) * torch.rand(64, device=device)).square()

    compiled = torch.compile(lambda x: checkpoint(block, x, use_reentrant=False), fullgraph=True)
    x = torch.ones(64, device=device, requires_grad=True)
    y = compiled(x)
    after_forward = torch.npu.get_rng_state(device)
    y.sum().backward()
    assert 0 < y.count_nonzero() < 64
    torch.testing.assert_close(x.grad, 2 * y)
    assert torch.equal(torch.npu.get_rng_state(device), after_forward)
    assert not torch.equal(compiled(x), y)


def attention_and_gradient(attend, q):
    q = q.detach().requires_grad_()
    result = attend(q)
    return result, *torch.autograd.grad(result.float().square().sum(), q)


def causal_attention(q):
    return F.scaled_dot_product_attention(q, q, q, is_causal=True)


def test_a_compiled_checkpoint_of_attention_under_autocast():
    q = torch.randn(1, 2, 8, 16)
    compiled = torch.compile(lambda q: checkpoint(causal_attention, q, use_reentrant=False))
    with torch.autocast("npu", torch.bfloat16):
        got = attention_and_gradient(compiled, q.npu())
    assert got[0].dtype == torch.bfloat16
    expected = attention_and_gradient(causal_attention, q)
    torch.testing.assert_close(
        got, expected, check_device=False, check_dtype=False, atol=0.1, rtol=0.05
    )


@pytest.mark.filterwarnings("ignore:flex_attention called without torch.compile")
@pytest.mark.parametrize(("is_compiled", "autocast"), [(False, False), (False, True), (True, True)])
def test_flex_attention_gives_the_cpus_attention(is_compiled, autocast):
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    mask = create_block_mask(lambda b, h, q, kv: q >= kv, None, None, 16, 16, device="npu")
    attend = torch.compile(flex_attention, fullgraph=True) if is_compiled else flex_attention
    q = torch.randn(1, 2, 16, 16).to(torch.bfloat16 if autocast else torch.float32)
    with torch.autocast("npu", torch.bfloat16, enabled=autocast):
        got = attention_and_gradient(lambda q: attend(q, q, q, block_mask=mask), q.npu())
    expected = attention_and_gradient(causal_attention, q.float())
    tolerance = 0.1 if autocast else 1e-4
    torch.testing.assert_close(
        got, expected, check_device=False, check_dtype=False, atol=tolerance, rtol=tolerance
    )


def test_cond_under_autocast():
    x = torch.ones(2, 2, device="npu")
    with torch.autocast("npu", torch.bfloat16):
        y = torch.cond(x.sum() > 0, lambda x: x @ x, lambda x: -x @ x, (x,))
    assert (y.dtype, y.tolist()) == (torch.bfloat16, [[2, 2], [2, 2]])
