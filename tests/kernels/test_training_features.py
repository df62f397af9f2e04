"""Parts of PyTorch that need more of a device than dense kernels."""

import pytest
import torch
from torch import nn

import torch_npu_go  # noqa: F401


def on_both(compute):
    """Check that compute(device) gives the CPU's result, and gives it on the npu."""
    results = []
    for device in ("npu", "cpu"):
        torch.manual_seed(0)
        results.append(torch.utils._pytree.tree_leaves(compute(device)))
    assert all(tensor.is_npu for tensor in results[0])
    torch.testing.assert_close(*results, check_device=False, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_layers_on_packed_sequences(kind, bias):
    def compute(device):
        layer = kind(3, 4, num_layers=2, bias=bias, bidirectional=True).to(device)
        packed = nn.utils.rnn.pack_padded_sequence(torch.randn(5, 3, 3).to(device), [5, 3, 2])
        output = layer(packed)[0].data
        return output, torch.autograd.grad(output.square().sum(), list(layer.parameters()))

    on_both(compute)


@pytest.mark.parametrize("mode", ["fused", "foreach"])
@pytest.mark.parametrize("kind", [torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW])
def test_fused_and_foreach_optimizers(kind, mode):
    def compute(device):
        model = nn.Sequential(*(nn.Linear(3, 3) for _ in range(6))).to(device)
        optimizer = kind(model.parameters(), lr=0.1, **{mode: device == "npu"})
        for _ in range(3):
            optimizer.zero_grad()
            model(torch.randn(4, 3).to(device)).square().sum().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
        return list(model.parameters())

    on_both(compute)


@pytest.mark.parametrize("kind", [torch.optim.SGD, torch.optim.SparseAdam, torch.optim.Adagrad])
@pytest.mark.parametrize("table", [nn.Embedding, nn.EmbeddingBag])
def test_sparse_gradients(table, kind):
    def compute(device):
        embedding = table(10, 3, sparse=True).to(device)
        optimizer = kind(embedding.parameters(), lr=0.1)
        for _ in range(2):
            embedding(torch.tensor([[1, 4, 4]], device=device)).square().sum().backward()
            optimizer.step()
        assert embedding.weight.grad.is_sparse
        return embedding.weight, embedding.weight.grad.to_dense()

    on_both(compute)


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr], ids=str)
def test_sparse_arithmetic(layout):
    def compute(device):
        dense = torch.randn(4, 4).relu().to(device)
        sparse = dense.to_sparse(layout=layout)
        results = sparse @ dense, dense + sparse, sparse * sparse, sparse.sin(), sparse.sum()
        return [result.to_dense() for result in (*results, sparse.cpu().to(device))]

    on_both(compute)


def test_transformer_encoder_takes_its_nested_path():
    @torch.no_grad()
    def compute(device):
        layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        encoder = nn.TransformerEncoder(layer, 2).to(device).eval()
        padding = torch.tensor([[False] * 3, [False, True, True]], device=device)
        return encoder(torch.randn(2, 3, 8).to(device), src_key_padding_mask=padding)

    on_both(compute)


def test_function_transforms():
    def compute(device):
        def f(x):
            return (x.sin() * x.abs()).sum()

        x = torch.randn(3, 4).to(device)
        func = torch.func
        return func.vmap(func.grad(f))(x), func.jvp(f, (x,), (x,)), func.hessian(f)(x[0])

    on_both(compute)


def test_attention_uses_the_kernel_that_keeps_no_scores():
    x = torch.randn(1, 2, 8, 4, device="npu", requires_grad=True)
    assert "Flash" in nn.functional.scaled_dot_product_attention(x, x, x).grad_fn.name()


@pytest.mark.parametrize("only", ["FLASH_ATTENTION", "EFFICIENT_ATTENTION"])
def test_attention_runs_when_a_script_picks_a_gpu_kernel(only):
    x = torch.randn(1, 2, 8, 4)
    expected = nn.functional.scaled_dot_product_attention(x, x, x)
    with nn.attention.sdpa_kernel(getattr(nn.attention.SDPBackend, only)):
        result = nn.functional.scaled_dot_product_attention(*[x.npu()] * 3)
    torch.testing.assert_close(result.cpu(), expected)


def test_activation_checkpointing_replays_dropout():
    def gradient(run):
        torch.manual_seed(0)
        x = torch.ones(50, device="npu", requires_grad=True)
        run(lambda x: nn.functional.dropout(x).square(), x).sum().backward()
        return x.grad

    def recomputing(f, x):
        return torch.utils.checkpoint.checkpoint(f, x, use_reentrant=False)

    assert torch.equal(gradient(recomputing), gradient(lambda f, x: f(x)))


def test_a_users_cpu_only_ops():
    kept = []

    @torch.library.custom_op("npu_go_test::halve", mutates_args=(), device_types="cpu")
    def halve(x: torch.Tensor) -> torch.Tensor:
        kept.append(torch.from_numpy(x.numpy() / 2))
        return kept[-1]

    @torch.library.custom_op("npu_go_test::clear", mutates_args=("x",), device_types="cpu")
    def clear(x: torch.Tensor) -> None:
        x.numpy()[:] = 0

    halve.register_autograd(lambda _, grad: halve(grad))
    x = torch.ones(2, device="npu:1", requires_grad=True)
    result = halve(x)
    result.sum().backward()
    assert (result.device, result.tolist(), x.grad.tolist()) == (x.device, [0.5] * 2, [0.5] * 2)
    assert kept[0].is_cpu
    clear(x.grad)
    assert x.grad.tolist() == [0, 0]


def test_an_op_with_no_cpu_kernel_is_named():
    library = torch.library.Library("npu_go_test", "FRAGMENT")
    library.define("gpu_only(Tensor x) -> Tensor")
    library.impl("gpu_only", torch.clone, "XPU")  # one for CUDA would be mapped
    with pytest.raises(NotImplementedError, match="npu_go_test::gpu_only' is unsupported"):
        torch.ops.npu_go_test.gpu_only(torch.ones(1, device="npu"))
