"""Sends and receives in an order that hangs on a card, and schedules that do not.

npucore/collective/card_order_test.go compares random programs with a model of the card.
"""

import warnings

import pytest
import torch
import torch.distributed as dist

from support.processes import run_ranks
from support.ranks import count_findings, error_of

STRICT = {"TORCH_NPU_GO_STRICT": "1"}
SMALL, LARGE = 4, 1 << 18  # elements: within what a link holds unread, and twice that


def exchange(way, rank, count):
    """Send to the next rank and receive from the one before, in a group of its own."""
    ranks, group = dist.get_world_size(), dist.new_group()
    after, before = (rank + 1) % ranks, (rank - 1) % ranks
    outbox, inbox = torch.full((count,), rank).npu(), torch.full((count,), -1).npu()
    sending, receiving = (dist.isend, outbox, after, group), (dist.irecv, inbox, before, group)

    def plain(function, *arguments):
        return [function(*arguments)]

    def batched(*calls):
        return dist.batch_isend_irecv([dist.P2POp(*call) for call in calls])

    if way == "send first":
        dist.send(*sending[1:])
        works = plain(*receiving)
    elif way == "recv first":
        dist.recv(*receiving[1:])
        works = plain(*sending)
    elif way == "isend first":
        works = plain(*sending) + plain(*receiving)
    elif way == "irecv first":
        works = plain(*receiving) + plain(*sending)
    elif way == "batch against plain":
        works = plain(*receiving) + plain(*sending) if rank else batched(sending, receiving)
    elif way == "send on a stream":
        torch.npu.synchronize()
        with torch.npu.stream(torch.npu.Stream()):
            works = plain(*sending)
        works += plain(*receiving)
    else:
        works = batched(sending, receiving)
    for work in works:
        work.wait()
    assert inbox.eq(before).all()


CROSSED = "wait for one another"
HANGS = {
    2: {
        "send first": CROSSED,
        "isend first": CROSSED,
        "irecv first": CROSSED,
        "batch against plain": "never meets a plain",
    },
    3: {"send first": CROSSED},
}
WORKING = {2: ["batch"], 3: ["batch", "isend first", "irecv first", "send on a stream"]}


def strictly(rank):
    ranks = dist.get_world_size()
    for way, words in [*HANGS[ranks].items(), ("recv first", CROSSED)]:
        for count in (SMALL, LARGE):
            error = error_of(exchange, way, rank, count)
            assert words in error and all(f"rank {r}: " in error for r in range(ranks)), error
    for way in WORKING[ranks]:
        exchange(way, rank, SMALL)


@pytest.mark.parametrize("ranks", [2, 3])
def test_strict_mode_raises_on_every_rank_and_names_them(ranks):
    run_ranks(strictly, ranks, env=STRICT)


def leniently(rank):
    def findings_of(way, count):
        before = count_findings()
        exchange(way, rank, count)
        dist.all_reduce(new := torch.tensor(count_findings() - before).npu())
        return new.item()

    ranks = dist.get_world_size()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert all(findings_of(way, count) for way in HANGS[ranks] for count in (SMALL, LARGE))
        assert not any(findings_of(way, SMALL) for way in WORKING[ranks])
    return [(w.filename, str(w.message)) for w in caught]


@pytest.mark.parametrize("ranks", [2, 3])
def test_by_default_they_complete_with_a_finding(ranks):
    warned = [warning for caught in run_ranks(leniently, ranks) for warning in caught]
    assert {file for file, text in warned if CROSSED in text} == {__file__}


def pipelines(rank):
    from torch.distributed import pipelining

    ranks = dist.get_world_size()
    torch.manual_seed(0)
    layers = [torch.nn.Linear(4, 4).npu() for _ in range(2 * ranks)]
    inputs, loss = torch.randn(2 * ranks, 4).npu(), torch.nn.MSELoss(reduction="sum")
    for name, each in [("GPipe", 1), ("1F1B", 1), ("Interleaved1F1B", 2), ("LoopedBFS", 2)]:
        stages = [
            pipelining.PipelineStage(layers[index], index, each * ranks, inputs.device)
            for index in range(rank, each * ranks, ranks)
        ]
        schedule = getattr(pipelining, "Schedule" + name)(
            stages if each > 1 else stages[0], len(inputs), loss_fn=loss
        )
        for _ in range(2):
            out = schedule.step(*[inputs][: rank == 0], target=inputs)
        if rank == ranks - 1:
            torch.testing.assert_close(out, torch.nn.Sequential(*layers[: each * ranks])(inputs))

    objects = [{"from": rank}]
    if rank:
        dist.recv_object_list(objects, rank - 1)
    if rank < ranks - 1:
        dist.send_object_list(objects, rank + 1)
    assert objects == [{"from": 0}]


@pytest.mark.parametrize("ranks", [2, 3])
def test_torchs_pipeline_schedules_raise_no_alarm(ranks):
    run_ranks(pipelines, ranks, env=STRICT, timeout=240)
