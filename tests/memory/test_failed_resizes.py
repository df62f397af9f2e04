"""A tensor's shape never outgrows its storage unnoticed."""

import pytest
import torch

import torch_npu_go  # noqa: F401
from support.processes import run_fresh

HUGE = 1 << 38  # floats; more than any card holds


def state(x):
    return x.shape, x.stride(), x.storage_offset(), x.data_ptr(), x.tolist()


def huge():
    return torch.ones(1, device="npu").expand(HUGE)


GROWTHS = {
    "resize_": lambda x: x.resize_(HUGE),
    "resize_ that overflows": lambda x: x.resize_(1 << 31, 1 << 31),
    "resize_as_": lambda x: x.resize_as_(huge()),
    "set_ on its own storage": lambda x: x.set_(x.untyped_storage(), 1, (HUGE,)),
    "set_ on another": lambda x: x.set_(x.new_ones(2).untyped_storage(), 0, (HUGE, 1), (1, 1)),
    "storage": lambda x: x.untyped_storage().resize_(4 * HUGE),
    "out= of a kernel": lambda x: torch.add(huge(), 1, out=x),
    "out= of cat": lambda x: torch.cat([huge(), huge()], out=x),
    "out= of a composite": lambda x: torch.ones(HUGE, out=x),
    "out= of arange": lambda x: torch.arange(HUGE, out=x),
}


@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
@pytest.mark.filterwarnings("ignore:The number of elements in the out tensor")
@pytest.mark.parametrize("name", GROWTHS)
def test_a_tensor_that_cannot_grow_is_unchanged(name):
    x = torch.arange(12.0, device="npu").view(3, 4)[1:].t()
    before = state(x)
    with pytest.raises(RuntimeError, match=r"out of memory|overflow"):
        GROWTHS[name](x)
    assert state(x) == before
    assert x.sum().item() == 60


def coo_grows(x):
    x.sparse_resize_((2, HUGE), 1, 1)


def csr_grows(x):
    x.resize_(HUGE, 3)


def csr_grows_its_last_part(x):
    values = huge().view(1, HUGE)
    indices = [torch.tensor(part, device="npu") for part in ([0, 0, 0, 1], [1])]
    x.resize_as_sparse_(
        torch.sparse_csr_tensor(*indices, values, (3, 3, HUGE), check_invariants=False)
    )


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("grow", [coo_grows, csr_grows, csr_grows_its_last_part])
def test_a_sparse_tensor_that_cannot_grow_is_unchanged(grow):
    dense = torch.tensor([[1.0, 0, 2], [0, 3, 0]])
    x = (dense.to_sparse(1) if grow is coo_grows else dense.to_sparse_csr()).to("npu")
    with pytest.raises(torch.OutOfMemoryError):
        grow(x)
    assert x.cpu().to_dense().equal(dense)


def _sparse_sums_with_less_and_less_room():
    """Return what each sum left in its tensor, and whether it ran out of memory."""
    capacity, outcomes = torch.npu.get_device_properties(0).total_memory, set()
    values = torch.ones(1, 3 << 20)
    rows = [torch.sparse_coo_tensor([[row]], values, (2, 3 << 20)) for row in range(2)]
    for mebibytes in range(100, 40, -6):
        torch.npu.set_per_process_memory_fraction(1.0)
        x, y = (row.npu() for row in rows)
        torch.npu.empty_cache()
        torch.npu.set_per_process_memory_fraction((mebibytes << 20) / capacity)
        try:
            x.add_(y)
            outcomes.add(("added", x._nnz()))
        except torch.OutOfMemoryError:
            outcomes.add(("out of memory", x._nnz()))
        del x, y
        torch.npu.empty_cache()
    return outcomes


def test_a_sparse_op_in_place_is_done_or_leaves_its_tensor_unchanged():
    assert run_fresh(_sparse_sums_with_less_and_less_room) == {("added", 2), ("out of memory", 1)}


USES = {
    "read": lambda x: x.sum(),
    "written": lambda x: x.fill_(1),
    "out=": lambda x: torch.neg(x.new_ones(x.shape), out=x),
    "copied from": lambda x: x.cpu(),
    "copied to": lambda x: x.copy_(torch.ones(x.shape)),
    "in a list": lambda x: torch.cat([x, x]),
    "in 16 bits": lambda x: x @ x.t(),
    "printed": repr,
}


@pytest.mark.parametrize("name", USES)
@pytest.mark.parametrize("is_strided", [False, True])
def test_a_storage_that_is_too_small_is_an_error(name, is_strided):
    x = torch.ones(4, 6, dtype=torch.float16, device="npu")
    x, needed = (x[1:, ::2], 46) if is_strided else (x, 48)
    x.untyped_storage().resize_(needed)
    USES[name](x)
    x.untyped_storage().resize_(needed - 1)
    with pytest.raises(RuntimeError, match=r"too small for it|out of bounds for storage"):
        USES[name](x)
