"""What twins must preserve, and what they must not let through."""

import weakref

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import torch_npu_go  # noqa: F401
from support.processes import run_fresh

MIXED = "Expected all tensors to be on the same device"

VIEWS = {
    "transpose": lambda x: x.transpose(0, -1),
    "step": lambda x: x[..., ::2],
    "offset": lambda x: x[x.size(0) // 2 :],
    "unsqueeze": lambda x: x.unsqueeze(0),
    "conj": torch.conj,
    "neg": torch._neg_view,
}
EDITS = {
    "add": lambda x: x.add_(1 + 2j),
    "square": lambda x: x.mul_(x),
    "copy": lambda x: x.copy_(x.flip(-1)),
    "out": lambda x: torch.cumsum(x.clone(), -1, out=x),
    "mask": lambda x: x.masked_fill_(x.real > 4, 7),
}


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(0, 4), min_size=1, max_size=3),
    st.lists(st.sampled_from(sorted(VIEWS)), max_size=4),
    st.lists(st.sampled_from(sorted(EDITS)), min_size=1, max_size=3),
)
def test_edits_through_any_view_reach_the_base_as_on_the_cpu(shape, views, edits):
    def edited(device):
        count = torch.Size(shape).numel()
        view = base = (torch.arange(count, device=device) * (1 - 1j)).reshape(shape)
        for name in views:
            view = VIEWS[name](view)
        for name in edits:
            EDITS[name](view)
        return base.cpu()

    torch.testing.assert_close(edited("npu:1"), edited("cpu"))


def test_out_grows_the_storage_that_its_views_share():
    out = torch.zeros(1, device="npu").resize_(0)
    view = out.as_strided((1,), (1,))
    torch.arange(5.0, 1005, out=out)
    assert out.sum().item() == sum(range(5, 1005))
    assert (view.item(), view.data_ptr()) == (5, out.data_ptr())


def test_overlap_is_refused_as_on_the_cpu():
    x = torch.ones(4, device="npu")
    with pytest.raises(RuntimeError, match="refer to a single memory location"):
        x[1:].add_(x[:-1])


def test_a_lazy_clone_is_not_changed_by_its_source():
    x = torch.ones(3, device="npu")
    clone = torch._lazy_clone(x)
    x.add_(1)
    assert clone.tolist() == [1, 1, 1]


def test_freed_storage_is_an_error_not_a_crash():
    x = torch.ones(3, device="npu")
    x.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="storage is freed"):
        x + 1


@pytest.mark.parametrize(
    "mix",
    [
        lambda x: x + torch.ones(2),
        lambda x: x + torch.ones(2, device="npu:1"),
        lambda x: x * torch.tensor(2.0, device="npu:1"),
        lambda x: torch.tensor(1.0).add_(x.sum()),
        lambda x: torch.cat([x, torch.ones(2)]),
        lambda x: torch.add(x, x, out=torch.empty(2)),
        lambda x: torch.ones(3)[x.long()],
        lambda x: nn.Linear(2, 2)(x),
        lambda x: nn.Embedding(3, 2).npu()(torch.tensor([1])),
    ],
)
def test_mixes_of_devices_that_cuda_refuses_are_refused(mix):
    with pytest.raises(RuntimeError, match=MIXED):
        mix(torch.ones(2, device="npu:0"))


def test_cpu_scalars_and_indices_are_accepted():
    x = torch.arange(4.0, device="npu:3")
    result = (torch.tensor(2.0) * x)[torch.tensor([3, 1])]
    assert (result.tolist(), result.device) == ([6, 2], x.device)


def test_a_card_that_does_not_exist_is_named():
    with pytest.raises(RuntimeError, match="no npu:8, as this process sees 8"):
        torch.ones(1, device="npu:8")


def test_moving_a_module_keeps_its_parameters_and_their_ties():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    weight = model[1].weight = model[0].weight
    model.npu()
    assert model[0].weight is weight is model[1].weight
    assert weight.is_npu
    assert model.cpu()[0].weight is weight


def test_data_of_another_layout_is_still_refused():
    dense = torch.ones(2, device="npu")
    with pytest.raises(RuntimeError, match="incompatible tensor type"):
        dense.data = dense.to_sparse()


def bytes_counted_for_results():
    x = torch.ones(2, 4, 16, 16, device="npu")
    makers = [
        lambda: x + 1,
        lambda: x.sort(),
        lambda: x.nonzero(),
        lambda: x @ x,
        lambda: x.half() @ x.half(),
        lambda: nn.functional.conv2d(x, x[..., :3, :3]),
        lambda: nn.functional.scaled_dot_product_attention(x, x, x),
        lambda: torch.linalg.svd(x),
        lambda: torch.fft.rfft(x),
        lambda: torch.tril_indices(9, 9, device="npu"),
    ]
    for make in makers:
        before = torch.npu.memory_allocated()
        results = torch.utils._pytree.tree_leaves(make())
        sizes = [result.untyped_storage().nbytes() for result in results]
        # The vendor's rounding: 32 bytes more, then up to a multiple of 512.
        expected = sum(-(-(size + 32) // 512) * 512 for size in sizes)
        assert torch.npu.memory_allocated() - before == expected, makers.index(make)
        del results
        assert torch.npu.memory_allocated() == before
    return before


def test_memory_allocated_counts_every_result_and_nothing_else():
    assert run_fresh(bytes_counted_for_results) == 2 * 4 * 16 * 16 * 4 + 512


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.usefixtures("no_workarounds")
def test_16_bit_products_are_rounded_once(dtype):
    a, b = torch.randn(2, 40, 40, generator=torch.Generator().manual_seed(0)).to(dtype)
    expected = (a.float() @ b.float()).to(dtype)
    out = torch.empty(0, dtype=dtype, device="npu")
    assert torch.equal((a.npu() @ b.npu()).cpu(), expected)
    assert torch.mm(a.npu(), b.npu(), out=out) is out
    assert torch.equal(out.cpu(), expected)
    with pytest.raises(RuntimeError, match="same dtype"):
        a.npu() @ b.npu().long()


@pytest.mark.skipif("dtype" not in torch.ops.aten.mm.overloads(), reason="no out_dtype yet")
def test_a_product_can_keep_its_float32_result():
    a, b = torch.randn(2, 9, 9, generator=torch.Generator().manual_seed(0)).bfloat16()
    product = torch.mm(a.npu(), b.npu(), out_dtype=torch.float32)
    torch.testing.assert_close(product.cpu(), a.float() @ b.float())
    out = product.new_empty(0)
    torch.mm(a.npu(), b.npu(), out_dtype=torch.float32, out=out)
    assert torch.equal(out, product)
    with pytest.raises(RuntimeError, match="Expected out tensor to have dtype"):
        torch.mm(a.npu(), b.npu(), out_dtype=torch.float32, out=out.half())


def test_deterministic_mode_fills_new_memory():
    # The public switch would import inductor.
    torch._C._set_deterministic_algorithms(True)
    try:
        floats = torch.empty(3, device="npu")
        integers = torch.empty_strided((2,), (1,), dtype=torch.int32, device="npu")
    finally:
        torch._C._set_deterministic_algorithms(False)
    assert floats.isnan().all() and integers.tolist() == [2**31 - 1] * 2


F = nn.functional
CLASSES = torch.tensor([[2, 0, -1, 1]] * 4)
ONLY_WIDE_ON_THE_CPU = {
    "avg_pool3d": lambda x: F.avg_pool3d(x.view(1, 2, 2, 4), 2),
    "cdist": lambda x: torch.cdist(x[:2], x[2:], p=1),
    "pdist": F.pdist,
    "multi_margin": lambda x: F.multi_margin_loss(x, CLASSES[:, 0].to(x.device)),
    "multilabel_margin": lambda x: F.multilabel_margin_loss(x, CLASSES.to(x.device)),
    "bilinear": lambda x: F.interpolate(x[None, None], 3, mode="bilinear", antialias=True),
    "bicubic": lambda x: F.interpolate(x[None, None], 3, mode="bicubic", antialias=True),
}


@pytest.mark.filterwarnings("ignore::torch_npu_go.AscendWarning")
@pytest.mark.parametrize("dtype", [torch.half, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", ONLY_WIDE_ON_THE_CPU)
def test_sixteen_bits_work_where_the_cpu_has_no_kernel(name, dtype):
    wide = (torch.arange(16.0).view(4, 4) * 7 % 11 / 4).requires_grad_()
    narrow = wide.detach().to("npu", dtype).requires_grad_()
    expected, got = map(ONLY_WIDE_ON_THE_CPU[name], (wide, narrow))
    expected.sum().backward()
    got.sum().backward()
    torch.testing.assert_close(got.cpu(), expected.to(dtype))
    torch.testing.assert_close(narrow.grad.cpu(), wide.grad.to(dtype))


@pytest.mark.parametrize("inplace", [False, True])
def test_rrelu_in_float16_keeps_its_slopes_for_the_backward_pass(inplace):
    x = torch.full((50,), -1.0, dtype=torch.half, device="npu", requires_grad=True)
    y = F.rrelu(x.clone(), 0.25, 0.5, training=True, inplace=inplace)
    y.sum().backward()
    assert torch.equal(x.grad, -y) and 0.25 <= x.grad.min() < x.grad.max() <= 0.5


@pytest.mark.filterwarnings("ignore::torch_npu_go.AscendWarning")
@pytest.mark.parametrize("dtype", [torch.uint8, torch.int32, torch.int64], ids=str)
@pytest.mark.parametrize("experts", [2, 49, 128])
def test_histc_counts_integers(dtype, experts):
    chosen = torch.arange(300) ** 2 % experts
    counts = torch.histc(chosen.to("npu", dtype), bins=experts, min=0, max=experts - 1)
    assert counts.dtype == dtype
    assert counts.tolist() == torch.bincount(chosen, minlength=experts).tolist()


@pytest.mark.filterwarnings("ignore::torch_npu_go.AscendWarning")
@pytest.mark.usefixtures("no_workarounds")
def test_composites_that_inspect_their_arguments():
    x = torch.tensor([3, 1, 1], device="npu")
    out = x.new_empty(()), x.new_empty(())
    torch.mode(x, out=out)
    assert [part.item() for part in out] == [1, 2]
    with pytest.raises(RuntimeError, match="2D tensor expected"):
        x.new_zeros(()).addr_(x, x)


# Older versions of torch.compile trip over an op whose library is gone.
_library = torch.library.Library("twin_reuse", "DEF")


def test_a_python_kernel_never_meets_an_earlier_calls_tensor():
    seen = []

    def kernel(x):
        seen.append((hasattr(x, "mark"), weakref.ref(x)))
        x.mark = True
        return x + 1

    _library.define("look(Tensor x) -> Tensor")
    _library.impl("look", kernel, "CPU")
    for _ in range(3):
        torch.ops.twin_reuse.look(torch.ones(2, device="npu"))
    assert [(marked, reference()) for marked, reference in seen] == [(False, None)] * 3
