"""A kernel that runs in float32 behaves, its rounding aside, as the CPU's own 16-bit one does."""

import resource

import pytest
import torch
import torch.nn.functional as F

import torch_npu_go  # noqa: F401
from support.processes import run_fresh
from torch_npu_go import patches

pytestmark = pytest.mark.usefixtures("no_workarounds")

aten = torch.ops.aten


def ones(*shape, dtype=torch.bfloat16):
    return torch.ones(shape, dtype=dtype)


def at(*indices):
    return torch.tensor(indices)


REFUSED = {
    "float32 source": lambda x: x.index_add_(0, at(0, 0), ones(2, dtype=torch.float32)),
    "float16 source": lambda x: x.index_add_(0, at(0, 0), ones(2, dtype=torch.float16)),
    "integer values": lambda x: x.index_put_((at(0),), at(1), accumulate=True),
    "floating index": lambda x: x.index_add_(0, ones(2), ones(2)),
    "float32 out": lambda x: torch.index_add(x, 0, at(0, 0), ones(2), out=x.float()),
    "index too large": lambda x: x.index_add_(0, at(len(x), len(x)), ones(2)),
    "negative index": lambda x: x.index_add_(0, at(-1, -1), ones(2)),
    "no such dimension": lambda x: x.index_add_(3, at(0, 0), ones(2)),
    "put too far": lambda x: x.put_(at(len(x)), ones(1), accumulate=True),
    "index_put too far": lambda x: x.index_put_((at(len(x)),), ones(1), accumulate=True),
    "source inside self": lambda x: x.index_add_(0, at(0, 0), x[:2]),
    "values inside self": lambda x: x.index_put_((at(0, 1),), x[:2], accumulate=True),
    "expanded self": lambda x: x[:1].expand(len(x)).index_add_(0, at(0, 0), ones(2)),
    "cross into a factor": lambda x: torch.linalg.cross(x[:3], ones(3), out=x[:3]),
    "dtype against out": lambda x: torch.prod(x, 0, dtype=torch.float16, out=ones()),
    "floating target": lambda x: F.nll_loss(x[None], ones(1)),
    "float32 class weights": lambda x: F.nll_loss(x[None], at(0), x.float()),
}


@pytest.mark.parametrize("length", [4, 400])
@pytest.mark.parametrize("name", REFUSED)
def test_bad_calls_are_refused_in_the_same_words(name, length):
    if name == "cross into a factor" and torch.__version__ < "2.8":
        pytest.skip("torch 2.7 does not look for that overlap")
    errors = []
    for device in ("cpu", "npu"):
        with torch.device(device):
            x = ones(length)
            with pytest.raises((RuntimeError, IndexError)) as caught:
                REFUSED[name](x)
        errors.append((caught.type, str(caught.value).replace("npu", "CPU")))
        assert x.eq(1).all()
    assert errors[0] == errors[1]


SCATTERS = {
    "index_add_": lambda x: x.index_add_(0, at(1, 1), ones(2, 2)),
    "index_put_": lambda x: x.index_put_((at(1, 1),), ones(), accumulate=True),
    "mask": lambda x: x.index_put_((torch.arange(len(x)) == 1,), ones() * 2, accumulate=True),
    "put_": lambda x: x.put_(at(2, 3, 2, 3), ones(4), accumulate=True),
    "add_": lambda x: x.add_(torch.sparse_coo_tensor(at(1, 1)[None], ones(2, 2), x.shape)),
}


@pytest.mark.parametrize("rows", [4, 400])
@pytest.mark.parametrize("name", SCATTERS)
def test_a_scatter_into_a_view_changes_only_what_it_names(name, rows):
    base = torch.randn(4, rows).bfloat16()
    base[1:3, 1] = 5
    moved = base.to("npu")
    view = moved[1:3].T
    with torch.device("npu"):
        assert SCATTERS[name](view) is view
    base[1:3, 1] = 7
    assert torch.equal(moved.cpu(), base)


def test_a_resized_out_takes_the_kernels_memory_format():
    strides = []
    for device in ("cpu", "npu"):
        with torch.device(device):
            image, out = ones(2, 4, 4, 3).movedim(-1, 1), ones(0)
        assert aten.upsample_bilinear2d(image, [8, 8], False, out=out) is out
        strides.append(out.stride())
    assert strides[0] == strides[1] != out.contiguous().stride()


def test_a_backward_pass_uses_a_mean_that_is_not_its_inputs():
    torch.manual_seed(0)
    grad, x, weight = torch.randn(3, 5, 8).bfloat16().unbind()
    given = (grad, x, ones(5, 1) * 3, ones(5, 1), weight[0], 5, 8, 1, 1, [True, True, False])

    def backward(*place):
        placed = (a.to(*place) if isinstance(a, torch.Tensor) else a for a in given)
        return [t.cpu().bfloat16() for t in aten.native_group_norm_backward(*placed)[:2]]

    torch.testing.assert_close(backward("npu"), backward(torch.float32))


NORMS = {
    "layer": lambda x, w: aten.native_layer_norm(x, [6], w, w, 1e-5),
    "batch": lambda x, w: aten.native_batch_norm(x, w, w, None, None, True, 0.1, 1e-5),
}


@pytest.mark.parametrize("parameters", [torch.bfloat16, torch.float32, None], ids=str)
@pytest.mark.parametrize("name", NORMS)
def test_a_norm_saves_float32_statistics_as_on_a_card(name, parameters):
    """The types are op-plugin's, and those that torch.compile traces with."""
    x = (torch.randn(6, 6) + 30).bfloat16()
    weight = parameters and torch.ones(6, dtype=parameters, device="npu")
    result, *statistics = NORMS[name](x.npu(), weight)
    assert result.dtype == torch.bfloat16
    torch.testing.assert_close([s.cpu() for s in statistics], NORMS[name](x.float(), None)[1:])


def _growth_over_a_large_table():
    """Return how far the host's peak and the card's grow, in tables."""
    patches.revert("workarounds")
    with torch.device("npu"):
        table, rows, update = ones(1 << 16, 1 << 10), at(5, 9, 5), ones(3, 1 << 10)
        torch.zeros_like(table)  # the cache keeps its memory for the gradient
    torch.npu.reset_peak_memory_stats()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    table.index_add_(0, rows, update)
    table.index_put_((rows,), update, accumulate=True)
    table.put_(rows, update[:, 0], accumulate=True)
    table.add_(torch.sparse_coo_tensor(rows[None], update, table.shape))
    aten.embedding_dense_backward(update, rows, len(table), -1, False)
    on_host = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024
    return on_host / table.nbytes, torch.npu.max_memory_allocated() / table.nbytes - 1


def test_a_few_rows_of_a_large_table_need_no_wide_copy_of_it():
    on_host, on_card = run_fresh(_growth_over_a_large_table)
    assert on_host < 0.5  # a wide copy is 2
    assert on_card == pytest.approx(1, abs=0.01)  # the gradient
