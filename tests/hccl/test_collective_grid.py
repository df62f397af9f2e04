"""Every collective against a formula, over both transports."""

import pytest
import torch
import torch.distributed as dist

from support.processes import run_ranks
from support.ranks import split_into_hosts

# torch has renamed these two, and warns of the old names.
all_gather_single = getattr(dist, "all_gather_single", dist.all_gather_into_tensor)
reduce_scatter_single = getattr(dist, "reduce_scatter_single", dist.reduce_scatter_tensor)


def part(sender, receiver, count):
    return torch.arange(count, dtype=torch.int32) * 100 + sender * 10 + receiver


def total(ranks, receiver, count):
    return ranks * part(0, receiver, count) + 10 * (ranks * (ranks - 1) // 2)


def blank(count):
    return torch.full((count,), -1, dtype=torch.int32, device="npu")


def on_npu(parts):
    return [tensor.npu() for tensor in parts]


# Each takes (rank, the ranks, root, count, group), and returns what it got and what it should have.


def all_reduce(me, ranks, root, count, group):
    tensor = part(me, 0, count).npu()
    dist.all_reduce(tensor, group=group)
    return [tensor], [total(len(ranks), 0, count)]


def reduce(me, ranks, root, count, group):
    tensor = part(me, 0, count).npu()
    dist.reduce(tensor, root, group=group)
    return [tensor], [total(len(ranks), 0, count) if me == root else part(me, 0, count)]


def broadcast(me, ranks, root, count, group):
    tensor = part(me, 0, count).npu()
    dist.broadcast(tensor, root, group=group)
    return [tensor], [part(root, 0, count)]


def all_gather_in_place(me, ranks, root, count, group):
    whole = blank(count * len(ranks))
    own = whole[me * count : (me + 1) * count].copy_(part(me, 0, count))
    all_gather_single(whole, own, group=group)
    return [whole], [torch.cat([part(r, 0, count) for r in ranks])]


def all_gather_uneven(me, ranks, root, count, group):
    parts = [blank(count + r % 3) for r in ranks]
    dist.all_gather(parts, part(me, 0, count + me % 3).npu(), group=group)
    return parts, [part(r, 0, count + r % 3) for r in ranks]


def reduce_scatter(me, ranks, root, count, group):
    output = blank(count)
    reduce_scatter_single(output, torch.cat([part(me, r, count) for r in ranks]).npu(), group=group)
    return [output], [total(len(ranks), me, count)]


def reduce_scatter_uneven(me, ranks, root, count, group):
    output = blank(count + me % 3)
    dist.reduce_scatter(output, on_npu(part(me, r, count + r % 3) for r in ranks), group=group)
    return [output], [total(len(ranks), me, count + me % 3)]


def gather(me, ranks, root, count, group):
    parts = [blank(count) for _ in ranks] if me == root else None
    dist.gather(part(me, 0, count).npu(), parts, root, group=group)
    return parts or [], [part(r, 0, count) for r in ranks if me == root]


def scatter(me, ranks, root, count, group):
    output = blank(count)
    parts = on_npu(part(me, r, count) for r in ranks) if me == root else None
    dist.scatter(output, parts, root, group=group)
    return [output], [part(root, me, count)]


def all_to_all(me, ranks, root, count, group):
    parts = [blank(count) for _ in ranks]
    dist.all_to_all(parts, on_npu(part(me, r, count) for r in ranks), group=group)
    return parts, [part(r, me, count) for r in ranks]


def all_to_all_uneven(me, ranks, root, count, group):
    sent, received = (
        [count * ((1 + a * me + b * r) % 3) for r in ranks] for a, b in ((1, 2), (2, 1))
    )
    output, whole = blank(sum(received)), torch.cat([part(me, r, sent[r]) for r in ranks]).npu()
    dist.all_to_all_single(output, whole, received, sent, group=group)
    return [output], [torch.cat([part(r, me, received[r]) for r in ranks])]


def ring(me, ranks, root, count, group):
    after, before, output = (me + 1) % len(ranks), (me - 1) % len(ranks), blank(count)
    transfers = [
        dist.P2POp(dist.isend, part(me, after, count).npu(), after, group),
        dist.P2POp(dist.irecv, output, before, group),
    ]
    for work in dist.batch_isend_irecv(transfers):
        work.wait()
    return [output], [part(before, me, count)]


COLLECTIVES = [
    *(all_reduce, reduce, broadcast, all_gather_in_place, all_gather_uneven, reduce_scatter),
    *(reduce_scatter_uneven, gather, scatter, all_to_all, all_to_all_uneven, ring),
]


def noise(rank):
    return torch.randn(100_003, generator=torch.Generator().manual_seed(rank))


def run_grid(rank, size):
    sums = []
    for hosts in (1, 2):
        split_into_hosts(rank % hosts)
        group = dist.new_group()
        # The elements in a message of a round, as npucore/collective/schedule.go has it.
        stage = 4 << 20 if hosts > 1 else 256 << 10 if size <= 2 else 1 << 20
        piece = min(1 << 20, stage // size // 64 * 64) // 4
        for index, count in enumerate([0, 1, 1001, piece, piece + 1]):
            for collective in COLLECTIVES:
                got, expected = collective(rank, range(size), index % size, count, group)
                for tensor, wanted in zip(got, expected, strict=True):
                    assert torch.equal(tensor.cpu(), wanted), (collective.__name__, count, hosts)
        floats = noise(rank).npu()
        dist.all_reduce(floats, group=group)
        sums.append(floats.cpu())
    return sums


@pytest.mark.parametrize("size", [1, 2, 3, 5, 8])
def test_collectives_match_their_formulas_bit_for_bit(size):
    in_rank_order = sum(map(noise, range(1, size)), noise(0))
    for sums in run_ranks(run_grid, size, size, timeout=400):
        for floats in sums:
            assert torch.equal(floats.view(torch.int32), in_rank_order.view(torch.int32))


FLOATS = [torch.float8_e4m3fn, torch.float8_e5m2, torch.half, torch.bfloat16, torch.float]
INTEGERS = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
FORMULAS = {
    "SUM": lambda a, b, c: a + b + c,
    "PRODUCT": lambda a, b, c: a * b * c,
    "MIN": lambda a, b, c: a.minimum(b).minimum(c),
    "MAX": lambda a, b, c: a.maximum(b).maximum(c),
    "AVG": lambda a, b, c: (a + b + c).div(
        3, rounding_mode=None if a.is_floating_point() else "trunc"
    ),
}


def reduce_every_dtype(rank):
    def check(values, op, expected):
        tensor = values.npu()
        dist.all_reduce(tensor, op)
        assert torch.equal(tensor.cpu().view(torch.uint8), expected.view(torch.uint8)), (
            values.dtype,
            op,
        )

    for dtype in [*FLOATS, torch.double, *INTEGERS]:
        values = [
            (noise(r)[:333] * 1.5 if dtype.is_floating_point else noise(r)[:333].mul(99).long()).to(
                dtype
            )
            for r in range(3)
        ]
        wide = [tensor.float() if dtype in FLOATS else tensor for tensor in values]
        for name, formula in FORMULAS.items():
            check(values[rank], getattr(dist.ReduceOp, name), formula(*wide).to(dtype))
    for dtype in (torch.uint16, torch.uint32, torch.uint64):
        check(
            torch.tensor([rank, 7], dtype=dtype),
            dist.ReduceOp.SUM,
            torch.tensor([3, 21], dtype=dtype),
        )

    flags = torch.tensor([True, rank == 1, False])
    check(flags, dist.ReduceOp.SUM, torch.tensor([True, True, False]))
    check(flags, dist.ReduceOp.MIN, torch.tensor([True, False, False]))
    check(torch.tensor([rank + 2j]), dist.ReduceOp.SUM, torch.tensor([3 + 6j]))
    check(torch.tensor([60000.0]).half(), dist.ReduceOp.AVG, torch.tensor([60000.0]).half())
    for factor in (rank / 2, torch.tensor([rank / 2], device="npu")):
        check(
            torch.tensor([2.0, 4.0]), dist._make_nccl_premul_sum(factor), torch.tensor([3.0, 6.0])
        )


def test_every_dtype_and_reduce_op():
    run_ranks(reduce_every_dtype, 3)


def many_rounds(rank):
    for turn in range(50):
        tensor = torch.full((5000,), float(rank + turn), device="npu")
        dist.all_reduce(tensor)
        assert tensor.eq(120 + 16 * turn).all()


def test_sixteen_ranks_finish_on_any_number_of_cores():
    run_ranks(many_rounds, 16, env={"TORCH_NPU_GO_DEVICES": "16"}, timeout=400)
