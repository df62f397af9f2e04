"""Kills or stops a random rank at a random moment."""

import datetime
import itertools
import os
import random
import signal
import threading
import time

import pytest
import torch
import torch.distributed as dist

from support.ranks import error_of, resources, started_ranks, wait_until

RANKS = 3
# A rank on another host shows that it is stopped only by missing two heartbeats.
SILENCE_SECONDS = 2.2


def step(rank, turn, count):
    """One checked call. Its value changes every turn, so that stale bytes would show."""
    value = turn % 1000
    tensor = torch.full((count,), float(value + rank), device="npu")
    kind = turn % 4
    if kind == 0:
        dist.all_reduce(tensor)
        expected = RANKS * value + sum(range(RANKS))
    elif kind == 1:
        dist.broadcast(tensor, turn % RANKS, async_op=True).get_future().wait()
        expected = value + turn % RANKS
    elif kind == 2:
        dist.reduce_scatter(tensor, [tensor + r for r in range(RANKS)], dist.ReduceOp.MIN)
        expected = value + rank
    else:
        before = (rank - 1) % RANKS
        sending = dist.isend(tensor.clone(), (rank + 1) % RANKS)
        dist.recv(tensor, before)
        sending.wait()
        expected = value + before
    assert tensor.eq(expected).all(), f"wrong result in turn {turn}"


def work_until_the_fault(rank, tell, seed, connects_first):
    sizes = random.Random(seed)
    untouched = {**resources(), "mappings": 0, "segments": 0}
    try:
        if connects_first:  # otherwise the fault may also fall while the ranks connect
            for turn in range(4):
                step(rank, turn, 1)
            shorten_the_timeout_on_a_signal()
        tell("working")
        for turn in itertools.count():
            step(rank, turn, sizes.choice([1, 1000, 400_000]))
    except dist.DistBackendError as error:
        message = str(error)
    dist.destroy_process_group()
    wait_until(lambda: resources() == untouched)
    return message


def shorten_the_timeout_on_a_signal():
    """From a thread, since Python runs no handler while it waits for a future."""
    signalled, wakeup = os.pipe2(os.O_CLOEXEC)
    os.set_blocking(wakeup, False)
    signal.signal(signal.SIGUSR1, lambda *_: None)
    signal.set_wakeup_fd(wakeup)

    def shorten():
        os.read(signalled, 1)
        backend = dist.group.WORLD._get_backend(torch.device("npu"))
        backend._set_default_timeout(datetime.timedelta(seconds=1))

    threading.Thread(target=shorten, daemon=True).start()


def inject_fault(seed):
    choose = random.Random(seed)
    victim, stops, hosts = choose.randrange(RANKS), choose.random() < 0.3, choose.choice([1, 1, 2])
    connects_first = stops or hosts > 1  # a far rank that never connected is named at the timeout
    with started_ranks(work_until_the_fault, RANKS, seed, connects_first, hosts=hosts) as ranks:
        assert [rank.hear() for rank in ranks] == ["working"] * RANKS
        time.sleep(choose.choice([0, choose.uniform(0, 0.1)]))
        ranks[victim].signal(signal.SIGSTOP if stops else signal.SIGKILL)
        survivors = [rank for rank in ranks if rank is not ranks[victim]]
        if stops:  # only now, so that a slow machine cannot time out before the fault
            time.sleep(SILENCE_SECONDS if hosts > 1 else 0)
            for rank in survivors:
                rank.signal(signal.SIGUSR1)
        for rank in survivors:
            message = rank.hear()
            assert f"rank {victim} {'is stalled' if stops else 'has died'}" in message, (
                seed,
                message,
            )


@pytest.mark.parametrize("seed", range(10))
def test_a_random_fault_gives_an_error_and_leaves_nothing(seed):
    inject_fault(seed)


def wait_in_a_chain(rank, tell):
    step(rank, 0, 1)
    if rank == 0:
        shorten_the_timeout_on_a_signal()
    tell("connected")
    if rank == RANKS - 1:
        signal.pause()
    return error_of(dist.recv, torch.empty(1, device="npu"), rank + 1)


@pytest.mark.parametrize("hosts", [1, 2, 3])
def test_a_stopped_rank_is_named_by_one_that_waits_for_it_through_another(hosts):
    with started_ranks(wait_in_a_chain, RANKS, hosts=hosts) as ranks:
        assert [rank.hear() for rank in ranks] == ["connected"] * RANKS
        ranks[2].signal(signal.SIGSTOP)
        time.sleep(SILENCE_SECONDS)
        ranks[0].signal(signal.SIGUSR1)
        message = ranks[0].hear()
    assert "rank 1 is stalled" in message
    assert "rank 2 is stalled" in message


@pytest.mark.long
@pytest.mark.timeout(3600)
def test_two_hundred_random_faults():
    files = set(os.listdir("/dev/shm"))
    for seed in range(200):
        inject_fault(seed)
    assert not [name for name in set(os.listdir("/dev/shm")) - files if "hccl" in name]
