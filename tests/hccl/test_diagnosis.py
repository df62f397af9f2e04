"""An error in place of every hang."""

import datetime
import os
import signal
import time
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

from support.processes import run_ranks
from support.ranks import error_of, split_into_hosts, started_ranks, wait_until


def ones(dtype=torch.float32):
    return torch.ones(8, dtype=dtype, device="npu")


def promptly(seconds):
    """The promise is a second. A machine with more work than cores gets longer in proportion."""
    return seconds < max(1, os.getloadavg()[0] / len(os.sched_getaffinity(0)))


def mismatches(rank, hosts):
    split_into_hosts(rank % hosts)
    errors = []
    for call in (
        lambda g: dist.all_reduce(ones(torch.float32 if rank == 0 else torch.int64), group=g),
        lambda g: dist.all_reduce(ones()[: 8 - rank], group=g),
        lambda g: dist.broadcast(ones(), rank // 2, group=g),
        lambda g: dist.barrier(g) if rank == 2 else dist.broadcast(ones(torch.half), 0, group=g),
        lambda g: dist.all_reduce(ones()[rank:], group=g, async_op=True).get_future().wait(),
    ):
        group = dist.new_group()
        errors.append(error_of(call, group))
        assert error_of(dist.all_reduce, ones(), group=group) == errors[-1]
        dist.destroy_process_group(group)
    dist.all_reduce(ones())  # other groups go on
    return errors


@pytest.mark.parametrize("hosts", [1, 2])
def test_every_rank_gets_a_list_of_what_each_called(hosts):
    for dtype, size, root, op, in_future in run_ranks(mismatches, 3, hosts):
        assert "rank 0: all_reduce float32[8]\n  rank 1: all_reduce int64[8]\n  rank 2:" in dtype
        assert "rank 1: all_reduce float32[7]\n  rank 2: all_reduce float32[6]" in size
        assert "rank 1: broadcast float32[8] root=0\n  rank 2: broadcast float32[8] root=1" in root
        assert "rank 1: broadcast float16[8] root=0\n  rank 2: barrier" in op
        assert in_future.endswith("rank 2: all_reduce float32[6]")


def on_one_card(rank):
    return error_of(dist.all_reduce, torch.ones(1, device="npu:3"))


def on_cards_of_their_own(rank, store):
    os.environ["ASCEND_RT_VISIBLE_DEVICES"] = str(rank)
    dist.init_process_group("hccl", store.as_uri(), rank=rank, world_size=2)
    dist.all_reduce(tensor := torch.ones(1, device="npu:0"))
    return tensor.item()


def test_two_ranks_on_one_physical_card_are_refused(tmp_path):
    for error in run_ranks(on_one_card, 2):
        assert "rank 0 and rank 1 are both on card 3" in error and "set_device" in error
    assert run_ranks(on_cards_of_their_own, 2, tmp_path / "store", backend=None) == [2, 2]


def late(rank, tell):
    os.environ["HCCL_CONNECT_TIMEOUT"] = "3"
    group = dist.new_group()
    dist.all_reduce(ones())  # ranks 0 and 1 set out together, however slowly they started
    if rank >= 2:
        signal.pause()
    return error_of(dist.all_reduce, ones(), group=group)


def test_ranks_that_miss_the_connect_timeout_are_named():
    with started_ranks(late, 4) as ranks:
        for error in (ranks[0].hear(), ranks[1].hear()):
            assert "rank 2, rank 3 did not connect within 3s" in error
            assert "HCCL_CONNECT_TIMEOUT" in error


def last_rank_idles(rank, tell, warm, forks):
    if warm:
        dist.all_reduce(ones())
    if rank == 2 and forks and os.fork() == 0:  # as a DataLoader's worker, with all its descriptors
        time.sleep(5)
        os._exit(0)
    tell("ready")
    if rank == 2:
        signal.pause()
    error, when = error_of(dist.broadcast, ones(), 0), time.monotonic()
    dist.destroy_process_group()
    return error, when


@pytest.mark.parametrize(
    ("hosts", "warm", "forks"),
    [(1, True, False), (1, False, False), (1, True, True), (3, True, False)],
)
def test_a_dead_rank_is_named_within_a_second(hosts, warm, forks):
    with started_ranks(last_rank_idles, 3, warm, forks, hosts=hosts) as ranks:
        assert [rank.hear() for rank in ranks] == ["ready"] * 3
        ranks[2].signal(signal.SIGKILL)
        killed = time.monotonic()
        for error, when in (ranks[0].hear(), ranks[1].hear()):
            assert "rank 2 has died" in error
            assert promptly(when - killed)


def skips_a_broadcast(rank, tell, how):
    dist.all_reduce(ones())
    if rank == 1:
        signal.pause()
    brief = datetime.timedelta(seconds=0.5)
    if how == "wait":
        return error_of(dist.broadcast(ones(), 0, async_op=True).wait, brief)
    dist.group.WORLD._get_backend(torch.device("npu"))._set_default_timeout(brief)
    return error_of(dist.broadcast, ones(), 0)


@pytest.mark.parametrize(("hosts", "how"), [(1, "group"), (2, "group"), (1, "wait")])
def test_a_stalled_rank_is_named_at_the_timeout(hosts, how):
    with started_ranks(skips_a_broadcast, 2, how, hosts=hosts) as ranks:
        error = ranks[0].hear()
    assert "timed out after 500ms" in error and "collective #2, broadcast float32[8]" in error
    assert (
        "rank 1 is stalled; the last collective it reached was #1, all_reduce float32[8]" in error
    )


def sums_and_stays(rank, tell):
    dist.all_reduce(tensor := ones())
    tell(tensor[0].item())
    signal.pause()


def test_a_killed_job_leaves_nothing_that_blocks_the_next(tmp_path):
    files = set(Path("/dev/shm").glob("*hccl*"))
    for _ in range(2):
        with started_ranks(sums_and_stays, 2, store=tmp_path / "store") as ranks:
            assert [rank.hear() for rank in ranks] == [2, 2]
    assert set(Path("/dev/shm").glob("*hccl*")) == files


def blocked_in(place):
    if place == "wait":
        return lambda: dist.all_reduce(ones())
    if place == "future":
        return lambda: dist.all_reduce(ones(), async_op=True).get_future().wait()
    if place == "synchronize":
        return lambda: (dist.all_reduce(ones(), async_op=True), torch.npu.synchronize())
    if place == "reducer":
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1).npu())
        return lambda: model(ones()).sum().backward()
    leaf = ones().requires_grad_()
    leaf.register_hook(lambda gradient: dist.all_reduce(gradient.clone()))
    return leaf.sum().backward


def interrupted(rank, tell, place):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    dist.all_reduce(ones())
    block = blocked_in(place)
    if rank == 1:
        signal.pause()
    try:
        tell("blocking")
        block()
    except KeyboardInterrupt:
        when = time.monotonic()
        time.sleep(0.1)  # a second KeyboardInterrupt would come here
        return when, error_of(dist.all_reduce, ones())


@pytest.mark.parametrize("place", ["wait", "future", "synchronize", "reducer", "autograd thread"])
def test_ctrl_c_ends_a_blocked_collective_within_a_second(place):
    with started_ranks(interrupted, 2, place) as ranks:
        assert ranks[0].hear() == "blocking"
        time.sleep(1)
        ranks[0].signal(signal.SIGINT)
        pressed = time.monotonic()
        when, error = ranks[0].hear(30)
    assert promptly(when - pressed)
    assert "rank 0 was interrupted" in error


def graceful(rank, tell, gate):
    presses = []
    signal.signal(signal.SIGINT, lambda *_: presses.append(1))
    block = blocked_in("reducer")
    tell("ready")
    if rank == 1:
        wait_until(gate.exists)
    block()
    return presses


def test_a_program_that_handles_ctrl_c_itself_finishes_its_step(tmp_path):
    with started_ranks(graceful, 2, tmp_path / "gate") as ranks:
        assert [rank.hear() for rank in ranks] == ["ready"] * 2
        time.sleep(0.3)
        ranks[0].signal(signal.SIGINT)
        time.sleep(0.3)
        (tmp_path / "gate").touch()
        assert [rank.hear() for rank in ranks] == [[1], []]
