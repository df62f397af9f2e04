"""A collective runs on its group's stream, so its tensors are off limits until it is waited for."""

import time

import pytest
import torch
import torch.distributed as dist

import torch_npu_go  # noqa: F401
from support.processes import run_ranks

STRICT = {"TORCH_NPU_GO_STRICT": "1"}


def touch_too_early(rank):
    x = torch.ones(4, device="npu")
    work = dist.all_reduce(x, async_op=True)
    expected = (
        rf"(?s)aten::neg on the default stream of npu:{rank} reads a tensor that hccl:all_reduce "
        rf"on the hccl stream of npu:{rank} may still be writing.*wait\(\)"
    )
    with pytest.raises(RuntimeError, match=expected):
        x.neg()
    with torch.npu.stream(torch.npu.Stream()):
        work.wait()
    with pytest.raises(RuntimeError, match=expected):
        x.neg()  # another stream waited, and this one did not
    work.wait()

    gathered = torch.empty(8, device="npu")
    dist.all_gather_into_tensor(gathered, x, async_op=True)  # the work is dropped
    x.neg()
    with pytest.raises(RuntimeError, match=r"writes .* hccl:all_gather .* reading"):
        x.zero_()
    torch.npu.synchronize()

    with torch.npu.stream(torch.npu.Stream()):
        y = torch.ones(4, device="npu")
    with pytest.raises(RuntimeError, match=r"hccl:all_reduce .* aten::fill_ on stream"):
        dist.all_reduce(y)
    return gathered.tolist()


def test_touching_a_buffer_before_its_collective_is_waited_for():
    assert run_ranks(touch_too_early, 2, env=STRICT) == [[2] * 8] * 2


def poll(work):
    while not work.is_completed():
        time.sleep(0.001)


def wait_in_every_way(rank):
    for wait in (
        lambda work: work.wait(),
        lambda work: work.get_future().wait(),
        lambda work: work.get_future().then(lambda done: done.value()[0].mul_(1)).wait(),
        lambda work: dist.barrier(),
        lambda work: dist.all_reduce(torch.ones(1, device="npu")),
        lambda work: torch.npu.synchronize(),
        poll,
    ):
        x = torch.ones(4, device="npu")
        wait(dist.all_reduce(x, async_op=True))
        assert x.add_(1).tolist() == [3] * 4

    # What a collective only reads may be read beside it.
    work = dist.broadcast(x, src=0, async_op=True)
    if rank == 0:
        x.sum()
    work.wait()
    whole = torch.full((2, 3), float(rank), device="npu")
    work = dist.all_gather_into_tensor(whole.view(-1), whole[rank], async_op=True)
    whole[rank].sum()
    work.wait()

    transposed = torch.empty(2, 2, 2, device="npu").mT
    dist.all_gather(list(transposed), x.view(2, 2))
    received = torch.empty_like(x)
    batch = [dist.P2POp(dist.isend, x, 1 - rank), dist.P2POp(dist.irecv, received, 1 - rank)]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    return (x.zero_() + received + transposed.sum(0).flatten() + whole.sum()).tolist()


def test_every_way_of_waiting_for_a_collective_is_understood():
    assert run_ranks(wait_in_every_way, 2, env=STRICT) == [[12] * 4] * 2
