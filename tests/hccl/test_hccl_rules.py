"""Calls that NCCL takes and HCCL does not. Each is a finding, and by default works."""

import pytest
import torch
import torch.distributed as dist

from support.processes import run_ranks
from support.ranks import count_findings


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
            before = count_findings()
            assert torch.equal(attempt().cpu(), expected), words
            assert count_findings() == before + 1, words

    images = torch.arange(24.0).view(1, 3, 4, 2)
    channels_last, before = (images * (1 - rank)).npu().permute(0, 3, 1, 2), count_findings()
    dist.recv(channels_last, 0) if rank else dist.send(channels_last, 1)
    assert count_findings() == before
    assert torch.equal(channels_last.permute(0, 2, 3, 1).cpu(), images)


@pytest.mark.parametrize("strict", [False, True])
def test_what_only_nccl_takes_is_a_finding(strict):
    run_ranks(make_attempts, 2, strict, env={"TORCH_NPU_GO_STRICT": str(int(strict))}, timeout=120)


def charged_megabytes(rank):
    def outside():
        free, total = torch.npu.mem_get_info()
        return (total - free - torch.npu.memory_reserved()) >> 20

    tensor, charged = torch.ones(1).npu(), [outside()]
    group = dist.new_group()
    for _ in range(2):
        dist.all_reduce(tensor, group=group)
    charged.append(outside())
    dist.recv(tensor, 0, group) if rank else dist.send(tensor, 1, group)
    charged.append(outside())
    with pytest.raises(torch.OutOfMemoryError, match="total capacity"):
        torch.empty(torch.npu.mem_get_info()[0] + (2 << 20), dtype=torch.uint8, device="npu")
    dist.destroy_process_group(group)
    return [*charged, outside()]


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({}, [0, 400, 440, 0]),
        ({"HCCL_BUFFSIZE": "50", "P2P_HCCL_BUFFSIZE": "0"}, [0, 100, 100, 0]),
        ({"TORCH_NPU_GO_MEMORY": "64M"}, [0, 0, 0, 0]),
    ],
)
def test_a_card_pays_for_its_communicators(env, expected):
    assert run_ranks(charged_megabytes, 2, env=env) == [expected] * 2
