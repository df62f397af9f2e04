"""Runs test code in other processes, always with a deadline."""

import contextlib
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
import traceback
from pathlib import Path

# Importing torch takes seconds, so ranks are forked from a server that has done it once.
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["torch_npu_go", "torch._dynamo", "torch.distributed.fsdp"])


def run_command(command, *, env=None, timeout=180, check=True, cwd=None):
    """Run a command in a session of its own, so that a timeout ends its children too."""
    with subprocess.Popen(
        [str(word) for word in command],
        env={**os.environ, "OMP_NUM_THREADS": "1", **(env or {})},
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        except BaseException:
            _end_session(process)
            raise
    assert not check or process.returncode == 0, f"exit {process.returncode}\n{stdout}\n{stderr}"
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def _end_session(process):
    # torchrun's ranks have sessions of their own; it ends them when it gets SIGTERM.
    with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGTERM)
        process.wait(10)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def run_python(source, **options):
    """Run source in a new interpreter: for tests of the import itself."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "script.py")
        script.write_text(textwrap.dedent(source))
        return run_command([sys.executable, script], **options)


def torchrun(script, *arguments, ranks=2, **options):
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc_per_node={ranks}"]
    rendezvous = ["--rdzv_backend=c10d", "--rdzv_endpoint=127.0.0.1:0", "--local_addr=127.0.0.1"]
    return run_command([*launcher, *rendezvous, script, *arguments], **options)


def run_ranks(function, ranks, *arguments, backend="hccl", env=None, timeout=120):
    """Return each rank's `function(rank, *arguments)`, run with its device and group ready.

    With `backend=None` the process is left fresh: imported, and nothing started.
    """
    with tempfile.TemporaryDirectory() as folder:
        job = (function, arguments, ranks, backend, env or {}, Path(folder))
        processes = [_forks.Process(target=_rank_main, args=(r, *job)) for r in range(ranks)]
        deadline = time.monotonic() + timeout
        try:
            for process in processes:
                process.start()
            for process in processes:
                process.join(max(0, deadline - time.monotonic()))
            codes = [process.exitcode for process in processes]
        finally:
            for process in processes:
                if process.is_alive():
                    process.kill()
                    process.join()
        errors = "".join(path.read_text() for path in sorted(Path(folder).glob("error*")))
        assert codes == [0] * ranks, f"exit codes {codes} (None: still running)\n{errors}"
        return [pickle.loads(Path(folder, f"result{r}").read_bytes()) for r in range(ranks)]


def run_fresh(function, *arguments, **options):
    """Return `function(*arguments)` from a process whose device has not started."""
    return run_ranks(_without_rank, 1, function, arguments, backend=None, **options)[0]


def _without_rank(_rank, function, arguments):
    return function(*arguments)


def _rank_main(rank, function, arguments, ranks, backend, env, folder):
    import torch
    import torch.distributed as dist

    os.environ.update({"GLOO_SOCKET_IFNAME": "lo", **env})
    torch.set_num_threads(1)
    try:
        if backend:
            torch.npu.set_device(rank % torch.npu.device_count())
            store = (folder / "store").as_uri()
            dist.init_process_group(backend, init_method=store, rank=rank, world_size=ranks)
        (folder / f"result{rank}").write_bytes(pickle.dumps(function(rank, *arguments)))
        if dist.is_initialized():
            dist.destroy_process_group()
    except BaseException:
        (folder / f"error{rank}").write_text(f"rank {rank}: {traceback.format_exc()}")
        os._exit(1)
