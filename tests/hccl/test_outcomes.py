"""A call's result is in place when it has finished, its failure is told, or it leaves no trace."""

import contextlib
import warnings

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch.utils._python_dispatch import TorchDispatchMode

from support.processes import run_ranks
from support.ranks import error_of, wait_until

STRICT = {"TORCH_NPU_GO_STRICT": "1"}


def full(value, *shape):
    return torch.full(shape or (4,), float(value), device="npu")


def backend():
    return dist.group.WORLD._get_backend(torch.device("npu"))


def gather_transposed(out, value):
    return dist.all_gather(list(out.mT), full(value, 2, 2), async_op=True)


class Passing(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, arguments=(), keywords=None):
        return op(*arguments, **(keywords or {}))


def strided_results(rank):
    for finish in (
        lambda work: work.wait(),
        lambda work: work.get_future().wait(),
        lambda work: wait_until(work.is_completed),
        lambda work: torch.npu.synchronize(),
        lambda work: dist.barrier(),
        lambda work: dist.all_reduce(full(0), async_op=True).wait(),
        lambda work: functional.wait_tensor(
            functional.all_reduce(full(0), "sum", dist.group.WORLD)
        ),
    ):
        out = full(-1, 2, 2, 2)
        first = gather_transposed(out, 7)
        finish(gather_transposed(out, rank + 1))
        assert out.flatten().tolist() == [1] * 4 + [2] * 4
        first.wait()
        assert out.flatten().tolist() == [1] * 4 + [2] * 4

    gather_transposed(out, rank + 3)  # dropped, and read by the next
    with Passing():
        dist.all_reduce(out)
    assert out.flatten().tolist() == [6] * 4 + [8] * 4

    dist.all_reduce(scaled := full(3), dist._make_nccl_premul_sum(2.0))
    assert scaled.tolist() == [12] * 4


def test_a_strided_result_is_in_place_whatever_says_that_the_call_has_finished():
    run_ranks(strided_results, 2, env=STRICT)


def conjugated(rank):
    conjugates = [torch.zeros(1, dtype=torch.cfloat, device="npu").conj() for _ in range(2)]
    backend().allgather([conjugates], [torch.tensor([1j + rank]).npu().conj()]).wait()
    assert [tensor.item() for tensor in conjugates] == [-1j, 1 - 1j]


def test_a_conjugate_view_keeps_its_meaning():
    run_ranks(conjugated, 2)


def failures(rank):
    def fail():
        group, tensor = dist.new_group(), full(1, 4 + rank)
        return group, tensor, dist.all_reduce(tensor, group=group, async_op=True)

    for ask in (
        lambda group, work: work.wait(),
        lambda group, work: work.get_future().wait(),
        lambda group, work: work.get_future().then(lambda done: done.value()).wait(),
        lambda group, work: dist.barrier(group),
    ):
        group, tensor, work = fail()
        with pytest.raises(RuntimeError, match="disagree"):
            ask(group, work)
        torch.npu.synchronize()

    for ignore in (
        lambda work: None,
        lambda work: wait_until(work.is_completed),
        lambda work: wait_until(work.get_future().done),
    ):
        group, tensor, work = fail()
        ignore(work)
        del work
        assert "disagree" in error_of(torch.npu.synchronize)
        tensor.zero_()
        torch.npu.synchronize()

    group, tensor, work = fail()
    wait_until(work.is_completed)
    with pytest.raises(RuntimeError, match=r"wait\(\)"):
        tensor.tolist()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.ops._torch_npu_go.hccl_close_all()  # as at exit
    assert ["disagree" in str(warning.message) for warning in caught] == [True]


def test_a_failure_is_told_once():
    run_ranks(failures, 2, env=STRICT)


def refusals(rank):
    peer, kept, npu = 1 - rank, full(5), torch.device("npu")
    gaps, freed = full(0, 4, 2)[:, 0], full(0, 4, 2)
    columns = list(freed.unbind(1))
    freed.untyped_storage().resize_(0)

    def managed(*calls, **options):
        with dist._coalescing_manager(**options):
            for call in calls:
                call()

    def grouped():
        backend()._group_start()
        try:
            dist.send(kept, peer)
            dist.recv(gaps, peer)
        finally:
            backend()._group_end()

    def racing_batch():
        dist.batch_isend_irecv([dist.P2POp(f, kept, peer) for f in (dist.isend, dist.irecv)])

    for attempt in (
        lambda: dist.broadcast(kept, 9),
        lambda: dist.all_gather([kept, full(0, 1).expand(4)], full(0)),
        lambda: dist.all_gather(columns, kept),
        lambda: dist.all_to_all([kept, full(0)], columns),
        lambda: dist.all_reduce_coalesced([kept, full(0).bool()], dist.ReduceOp.AVG),
        lambda: dist.batch_isend_irecv([dist.P2POp(dist.isend, t, peer) for t in (kept, gaps)]),
        lambda: backend().batch_isend_irecv(["irecv", "isend"], [kept, full(0)], [peer, 9]),
        lambda: managed(lambda: dist.all_reduce(kept), lambda: 1 / 0),
        lambda: managed(lambda: dist.all_reduce(kept), lambda: dist.all_reduce(gaps), device=npu),
        lambda: managed(lambda: dist.broadcast(kept.clone(), 0), lambda: 1 / 0, device=npu),
        grouped,
        racing_batch,
    ):
        before = backend()._get_sequence_number_for_group(), torch.npu.memory_allocated()
        if rank == 0:
            with contextlib.suppress(RuntimeError, ValueError, ZeroDivisionError):
                attempt()
                pytest.fail("it was not refused")
        assert (backend()._get_sequence_number_for_group(), torch.npu.memory_allocated()) == before
        assert kept.add_(0).tolist() == [5] * 4
        dist.all_reduce(total := full(rank + 1))
        assert total.tolist() == [3] * 4
        dist.send(total, 1) if rank == 0 else dist.recv(total.zero_(), 0)
        assert total.tolist() == [3] * 4
        del total

    # A refusal that is caught inside a block leaves the block's other calls alone.
    with dist._coalescing_manager(device=npu):
        dist.recv(kept, peer)
        with pytest.raises(RuntimeError, match="contiguous"):
            dist.send(gaps, peer)
        dist.send(full(rank), peer)
    assert kept.tolist() == [peer] * 4

    with contextlib.suppress(ZeroDivisionError):
        managed(lambda: columns.append(dist.irecv(kept, peer)), lambda: 1 / 0, device=npu)
    with pytest.raises(RuntimeError, match="was not made"):
        columns[-1].get_future().wait()

    backend()._group_start()  # and an exception skips its end
    dist.all_reduce(kept)
    assert kept.tolist() == [1] * 4


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_refused_call_or_an_abandoned_block_leaves_no_trace():
    run_ranks(refusals, 2, env=STRICT)


def transfers(rank):
    if rank != 0:
        for value in range(2):
            dist.send(full(10 * rank + value), 0)
        if rank == 1:
            dist.recv(full(0), 0)
        return
    inboxes = [full(-1) for _ in range(4)]
    works = [dist.irecv(inbox, peer) for inbox, peer in zip(inboxes, [1, 1, 2, 2], strict=True)]
    dist.send(full(0), 1)
    works[3].wait()
    assert [inbox[0].item() for inbox in inboxes[2:]] == [20, 21]
    with pytest.raises(RuntimeError, match="hccl:recv"):
        inboxes[0].tolist()
    works[1].wait()
    assert [inbox[0].item() for inbox in inboxes[:2]] == [10, 11]


def test_a_wait_covers_only_transfers_with_the_same_peer_and_direction():
    run_ranks(transfers, 3, env=STRICT)


def earlier_future(rank):
    first, second = full(1), full(1)
    work = dist.all_reduce(first, async_op=True)
    dist.all_reduce(second, async_op=True)
    assert work.get_future().wait()[0].tolist() == [2] * 4
    with pytest.raises(RuntimeError, match="hccl:all_reduce"):
        second.tolist()


def test_a_future_says_nothing_of_later_calls():
    run_ranks(earlier_future, 2, env=STRICT)


def freed_under_a_view(rank, folder):
    count = 1 << 22  # enough for a segment of its own, which empty_cache unmaps
    for index, view_of in enumerate(
        [
            lambda base: torch.from_dlpack(base[count:]),
            lambda base: torch.from_dlpack(base.view(-1, 2)[:, 1]),
            lambda base: base.view(-1, 2)[:, 1],
        ]
    ):
        source, target, gate = full(rank, 2 * count), full(-1, 2 * count), folder / str(index)
        lists = [[view_of(base), full(0, count)] for base in (target, source)]
        if rank == 1:
            wait_until(gate.exists)
        work = dist.all_to_all(*lists, async_op=True)
        if rank == 0:
            source.untyped_storage().resize_(0)
            target.untyped_storage().resize_(0)
            torch.npu.empty_cache()
            gate.touch()
        work.wait()
        assert rank == 0 or lists[0][0].eq(0).all()
        del work, lists, source, target
    # The backend holds a workaround's copies until it next hears from the program.
    torch.npu.synchronize()
    wait_until(lambda: torch.npu.memory_allocated() == 0, seconds=10)

    base = full(0)
    alias = torch.from_dlpack(base[1:])
    base.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="has been freed"):
        dist.all_reduce(alias)


def test_a_call_keeps_memory_that_is_freed_through_another_tensor(tmp_path):
    run_ranks(freed_under_a_view, 2, tmp_path)
