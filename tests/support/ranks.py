"""Ranks that are meant to be killed, stopped or interrupted, and helpers for any rank."""

import contextlib
import os
import tempfile
import time
import traceback
from pathlib import Path

from .processes import _forks


def split_into_hosts(host):
    """Groups made from now on treat this rank as being on that host, as torchrun would say."""
    os.environ["GROUP_RANK"] = str(host)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)


def error_of(function, *arguments, **keywords):
    """The text of the DistBackendError that the call must raise."""
    import torch.distributed as dist

    try:
        function(*arguments, **keywords)
    except dist.DistBackendError as error:
        return str(error)
    raise AssertionError(f"{function} raised nothing")


def count_findings():
    from _torch_npu_go import core

    return sum(core.call("count_findings").values())


def resources():
    """What a group could leak: shared mappings, descriptors by kind, and goroutines."""
    from _torch_npu_go import core

    kinds = []
    for descriptor in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            kinds.append(os.readlink(descriptor))
    return {
        "mappings": Path("/proc/self/maps").read_text().count("torch_npu_go-hccl"),
        "segments": sum("torch_npu_go-hccl" in kind for kind in kinds),
        "sockets": sum(kind.startswith("socket:") for kind in kinds),
        "goroutines": core.call("hccl_goroutines"),
    }


class Rank:
    """The test's end of one process, which runs `function(rank, tell, *arguments)`."""

    def __init__(self, *job):
        self._pipe, theirs = _forks.Pipe(duplex=False)
        self.process = _forks.Process(target=_main, args=(theirs, *job))
        self.process.start()
        theirs.close()

    def hear(self, seconds=120):
        """The next thing that the rank passed to `tell`, or at last its return value."""
        assert self._pipe.poll(seconds), "the rank hangs"
        failed, value = self._pipe.recv()
        assert not failed, value
        return value

    def signal(self, number):
        os.kill(self.process.pid, number)


@contextlib.contextmanager
def started_ranks(function, ranks, *arguments, hosts=1, store=None):
    """Start ranks in a group, and kill them afterwards."""
    started = []
    with tempfile.TemporaryDirectory() as folder:
        job = (function, arguments, ranks, hosts, store or Path(folder, "store"))
        try:
            started.extend(Rank(rank, *job) for rank in range(ranks))
            yield started
        finally:
            for rank in started:
                rank.process.kill()
                rank.process.join()


def _main(pipe, rank, function, arguments, ranks, hosts, store):
    import torch
    import torch.distributed as dist

    def tell(value):
        pipe.send((False, value))

    try:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        split_into_hosts(rank % hosts)
        torch.set_num_threads(1)
        torch.npu.set_device(rank)
        dist.init_process_group("hccl", store.as_uri(), world_size=ranks, rank=rank)
        tell(function(rank, tell, *arguments))
    except BaseException:
        pipe.send((True, f"rank {rank}: {traceback.format_exc()}"))
