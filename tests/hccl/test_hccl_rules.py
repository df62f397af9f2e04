"""Calls that NCCL takes and HCCL does not. Each is a finding, and by default gives NCCL's result."""

import warnings

import pytest
import torch
import torch.distributed as dist

from support.processes import run_ranks


def values(rank, dtype=torch.float32):
    return (torch.arange(6).view(2, 3) + 10 * rank).to(dtype)


def transposed(tensor):
    return tensor.T.contiguous().npu().T


def attempts(rank):
    """For each call: the words of its finding, a function that makes it, and what that gives."""
    mine, both, empty = values(rank), torch.stack([values(0), values(1)]), torch.zeros(2, 3)

    def transfer(batched):
        tensor, function = transposed(mine), dist.irecv if rank else dist.isend
        if batched:
            dist.batch_isend_irecv([dist.P2POp(function, tensor, 1 - rank)])[0].wait()
        else:
            function(tensor, 1 - rank).wait()
        return tensor

    def scatter():
        dist.scatter(out := transposed(empty), None if rank else list(both.npu()))
        return out

    def gather():
        out = both.zero_().npu() if rank == 0 else None
        dist.gather(transposed(mine), None if rank else list(out))
        return out[1] if rank == 0 else mine

    def all_to_all():
        out = torch.zeros(2, 2, 3).npu()
        dist.all_to_all(list(out), [transposed(mine)] * 2)
        return out[1]

    def gather_into_columns():
        out = torch.zeros(2, 6).npu()
        dist.all_gather(list(out.chunk(2, 1)), mine.npu())
        return out

    def scatter_columns():
        columns = torch.cat([values(0), values(1)], 1).npu().chunk(2, 1)
        dist.reduce_scatter(out := empty.npu(), list(columns))
        return out

    def gather_float8():
        out = torch.zeros(4, 3, dtype=torch.uint8).npu()
        part = values(rank, torch.uint8).npu()
        dist.all_gather_into_tensor(out.view(torch.float8_e5m2), part.view(torch.float8_e5m2))
        return out[2:]

    def uneven(dtype, op):
        parts = [torch.full((size,), 2 + rank, dtype=dtype).npu() for size in (1, 2)]
        dist.reduce_scatter(out := torch.zeros(1 + rank, dtype=dtype).npu(), parts, op)
        return out[0]

    def coalesced():
        outs = [[empty.npu()], [empty.npu()]]
        dist.group.WORLD.allgather_coalesced(outs, [mine.npu()]).wait()
        return outs[1][0]

    def premultiplied():
        dist.all_reduce(out := mine.npu(), dist._make_nccl_premul_sum(torch.tensor([3.0]).npu()))
        return out

    contiguous, dense = "Tensors must be contiguous", "must be non-overlapping and dense"
    return [
        (contiguous, lambda: transfer(batched=False), values(0)),
        (contiguous, lambda: transfer(batched=True), values(0)),
        (contiguous, scatter, mine),
        (contiguous, gather, values(1)),
        (contiguous, all_to_all, values(1)),
        (dense, gather_into_columns, torch.cat([values(0), values(1)], 1)),
        (dense, scatter_columns, 2 * mine),
        ("Float8_e5m2", gather_float8, values(1, torch.uint8)),
        ("at::kLong", lambda: uneven(torch.int64, dist.ReduceOp.SUM), torch.tensor(5)),
        ("PRODUCT", lambda: uneven(torch.float32, dist.ReduceOp.PRODUCT), torch.tensor(6.0)),
        ("allgather_coalesced", coalesced, values(1)),
        ("multiplies by 0", premultiplied, 3 * (values(0) + values(1))),
    ]


def make_attempts(rank, strict):
    for words, attempt, expected in attempts(rank):
        if strict:
            with pytest.raises(RuntimeError, match=words):
                attempt()
        else:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                assert torch.equal(attempt().cpu(), expected), words
            # A line warns once, and two attempts share one.
            assert "PRODUCT" in words or any(words in str(w.message) for w in caught), words

    channels_last = (
        torch.arange(24.0).view(1, 2, 3, 4).mul(1 - rank).permute(0, 2, 3, 1).contiguous().npu()
    )
    dist.recv(channels_last.permute(0, 3, 1, 2), 0) if rank else dist.send(
        channels_last.permute(0, 3, 1, 2), 1
    )
    assert channels_last.permute(0, 3, 1, 2).cpu().flatten().tolist() == list(range(24))


@pytest.mark.parametrize("strict", [False, True])
def test_what_only_nccl_takes_is_a_finding(strict):
    run_ranks(make_attempts, 2, strict, env={"TORCH_NPU_GO_STRICT": str(int(strict))}, timeout=120)
