import pytest
import torch
from torch import nn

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
