"""A call that a card takes runs, though the CPU's kernel refuses it."""

import pytest
import torch
import torch.nn.functional as F
from torch import bfloat16, float16, float32, int32, uint8

import torch_npu_go  # noqa: F401

ORDER = torch.tensor([2, 0, 1])


def values(*shape):
    """Quarters, which every float holds exactly."""
    return torch.randint(-8, 9, shape, generator=torch.Generator().manual_seed(sum(shape))) / 4


def with_gradients(function, *inputs):
    leaves = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
    result = function(*leaves)
    weights = values(*result.shape).to(result)
    return result, *torch.autograd.grad(result, [x for x in leaves if x.requires_grad], weights)


def image(x):
    return x.view(1, 3, 3, 1)


INDEXED = {
    "cross_entropy": F.cross_entropy,
    "smoothed": lambda x, i: F.cross_entropy(x, i, label_smoothing=0.1, ignore_index=1),
    "weighted": lambda x, i: F.nll_loss(x, i, x.detach()[0].exp(), reduction="none"),
    "of an image": lambda x, i: F.cross_entropy(image(x), i.view(1, 3, 1)),
    "gather": lambda x, i: x.gather(1, i[None]),
    "scatter": lambda x, i: x.scatter(1, i[None], x[:1] * 2),
    "scatter_add": lambda x, i: x.scatter_add(1, i.expand(3, 3), x * 2),
    "index_copy": lambda x, i: x.index_copy(0, i, x * 2),
    "index_fill": lambda x, i: x.index_fill(0, i[:1], 5),
    "put": lambda x, i: x.put(i, x[0] * 2),
    "take": torch.take,
    "max_unpool": lambda x, i: F.max_unpool2d(x[None, :1], i[None, None], 2),
    "embedding": lambda x, i: F.embedding(i, x),
}


@pytest.mark.parametrize("name", INDEXED)
def test_int32_indices_give_what_int64_ones_do(name):
    found = with_gradients(INDEXED[name], values(3, 3).npu(), ORDER.int().npu())
    expected = with_gradients(INDEXED[name], values(3, 3), ORDER)
    torch.testing.assert_close(found, expected, check_device=False)


def test_other_integers_and_masks():
    def same(found, expected, dtype):
        assert (found.tolist(), found.dtype) == (expected, dtype)

    order, x = ORDER.int().npu(), torch.tensor([1.0, 2.0, 3.0]).npu()
    mask = order > 0
    same(F.one_hot(order), [[0, 0, 1], [1, 0, 0], [0, 1, 0]], int32)
    same(F.nll_loss(x[None], order[:1].to(uint8)), -3, float32)
    labels = torch.tensor([[0, -1, 0]], dtype=int32).npu()
    assert F.multilabel_margin_loss(x[None], labels).item() == pytest.approx(5 / 3)
    same(x.masked_select(mask.to(uint8)), [1, 3], float32)
    same(x.masked_scatter(mask.to(uint8), -x), [-1, 2, -2], float32)
    same(mask.abs(), [True, False, True], torch.bool)
    same(F.pad(mask[None], (1, 0), "reflect"), [[False, True, False, True]], torch.bool)
    same(mask.expand(3, 3).trace(), 2, torch.int64)
    same(order.frac(), [0, 0, 0], int32)
    same((order * 17).round_(decimals=-1), [30, 0, 20], int32)
    same(x - mask, [0, 2, 2], float32)
    same(mask - order, [-1, 0, 0], int32)
    same(mask - 1, [0, -1, 0], torch.int64)
    same(mask - 0.5, [0.5, -0.5, 0.5], float32)
    same(x.clone().sub_(mask, alpha=2), [-1, 2, 1], float32)
    unpooled = F.max_unpool2d(order[None, None] + 1, order[None, None], 2)
    same(unpooled[0, 0], [1, 2, 3, 0, 0, 0], int32)


MIXED = {
    "mm": (torch.mm, (2, 3), (3, 4)),
    "bmm": (torch.bmm, (2, 2, 3), (2, 3, 4)),
    "addmm": (lambda bias, x: torch.addmm(bias, x, x.T), (2,), (2, 3)),
    "baddbmm": (lambda bias, x: torch.baddbmm(bias, x, x.mT), (2,), (3, 2, 3)),
    "linear": (F.linear, (2, 2, 3), (4, 3)),
    "conv2d": (F.conv2d, (1, 2, 4, 4), (3, 2, 2, 2)),
}


@pytest.mark.parametrize("dtypes", [(float32, float16), (bfloat16, float32), (float16, bfloat16)])
@pytest.mark.parametrize("name", MIXED)
def test_mixed_floats_are_computed_in_float32_and_take_the_first_ones_dtype(name, dtypes):
    function, *shapes = MIXED[name]
    inputs = [values(*shape) for shape in shapes]
    found = with_gradients(function, *(x.to(d).npu() for x, d in zip(inputs, dtypes, strict=True)))
    expected = with_gradients(function, *inputs)
    for one, exact, dtype in zip(found, expected, (dtypes[0], *dtypes), strict=True):
        assert one.dtype == dtype
        torch.testing.assert_close(one.cpu().float(), exact, rtol=0.02, atol=0.1)


def test_a_converted_call_writes_where_it_was_told_to():
    x, out = values(2, 2), torch.empty(0, dtype=float16, device="npu")
    half, single = x.half().npu(), x.npu()
    before = torch.npu.memory_allocated()
    torch.npu.reset_peak_memory_stats()
    assert torch.mm(half, single, out=out) is out
    assert torch.npu.max_memory_allocated() == torch.npu.memory_allocated() == before + 512
    assert torch.equal(out.cpu(), (x @ x).half())
    assert out.T.addmm_(single, single).data_ptr() == out.data_ptr()
    assert torch.equal(out.cpu(), (x @ x + (x @ x).T).half())


def test_batch_norm_takes_16_bit_parameters_beside_a_float32_input():
    x, ours, reference = values(4, 3), torch.nn.BatchNorm1d(3).half().npu(), torch.nn.BatchNorm1d(3)
    for training in (True, False):
        found = with_gradients(ours.train(training), x.npu())
        expected = with_gradients(reference.train(training), x)
        torch.testing.assert_close(found, expected, check_device=False, rtol=2e-3, atol=2e-3)
    torch.testing.assert_close(ours.running_var.cpu(), reference.running_var.half())


@pytest.mark.parametrize("dtype", [float16, bfloat16])
@pytest.mark.parametrize("softmax", [torch._softmax, torch._log_softmax])
def test_half_to_float(softmax, dtype):
    result, gradient = with_gradients(lambda x: softmax(x, 1, True), values(2, 5).to(dtype).npu())
    exact, exact_gradient = with_gradients(lambda x: softmax(x, 1, False), values(2, 5))
    torch.testing.assert_close(result.cpu(), exact)
    torch.testing.assert_close(gradient.cpu(), exact_gradient.to(dtype))


REFUSED = {
    "int16 targets": lambda x, i: F.nll_loss(x, i.short()),
    "a target out of range": lambda x, i: F.nll_loss(x, i.int() + 1),
    "a uint8 mask to fill": lambda x, i: x.masked_fill(i.to(uint8), 0),
    "one minus a mask": lambda x, i: 1 - (i > 0),
    "a product with integers": lambda x, i: x @ i.expand(3, 3),
    "an out of another dtype": lambda x, i: torch.mm(x.half(), x, out=x.clone()),
    "a bias that PyTorch checks": lambda x, i: F.conv2d(image(x), image(x), x[0, :1].half()),
}


@pytest.mark.filterwarnings("ignore::torch_npu_go.AscendWarning")
@pytest.mark.parametrize("name", REFUSED)
def test_what_a_card_refuses_stays_refused(name):
    with pytest.raises((RuntimeError, IndexError)):
        REFUSED[name](values(3, 3).npu(), ORDER.npu())
