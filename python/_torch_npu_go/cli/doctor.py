"""`torch-npu-go doctor`. Each check relies on those before it, so the first failure ends it."""

import argparse
import multiprocessing
import os
import platform
import sys
import tempfile
import time
from multiprocessing.connection import Connection

from .. import core, runtime

_RANKS = 2
_ALLREDUCE_SECONDS = 180


def main(_: argparse.Namespace) -> int:
    # Otherwise importing torch would do several of the steps at once.
    os.environ["TORCH_NPU_GO"] = "0"
    checks = {
        "system": _system,
        "settings": _settings,
        "torch": _torch,
        "runtime": _runtime,
        "devices": _devices,
        "allreduce": _allreduce,
    }
    for name, check in checks.items():
        try:
            print(f"ok      {name:<10} {check()}", flush=True)
        except BrokenPipeError:
            raise
        except Exception as error:
            print(f"FAILED  {name:<10} {error}")
            return 1
    return 0


def _system() -> str:
    libc = " ".join(platform.libc_ver())
    return f"{platform.system()} {platform.machine()}, {libc}, Python {platform.python_version()}"


def _settings() -> str:
    core.call("activation")
    prefixes = ("TORCH_NPU_GO_", "ASCEND_RT_", "HCCL_", "PYTORCH_NPU_")
    given = [f"{name}={value!r}" for name, value in os.environ.items() if name.startswith(prefixes)]
    return ", ".join(sorted(given)) or "all defaults"


def _torch() -> str:
    import torch

    if not torch.distributed.is_available():
        raise RuntimeError(f"torch {torch.__version__} was built without torch.distributed")
    return f"{torch.__version__} in {os.path.dirname(torch.__file__)}"


def _runtime() -> str:
    import torch_npu_go  # noqa: F401

    from .. import shim_build

    if runtime.name() == "builtin":
        return f"built-in, which computes on the CPU; its adapter is {shim_build.build()}"
    if runtime.name() is None:
        raise RuntimeError("none, because a CUDA GPU is usable; set TORCH_NPU_GO_RUNTIME=builtin")
    return f"the vendor's torch_npu {sys.modules['torch_npu'].__version__}"


def _devices() -> str:
    npu = sys.modules["torch_npu"].npu
    if npu.device_count() < _RANKS:
        raise RuntimeError(
            f"{npu.device_count()} visible, and an allreduce needs {_RANKS}; "
            "see TORCH_NPU_GO_DEVICES and ASCEND_RT_VISIBLE_DEVICES"
        )
    card = npu.get_device_properties(0)
    return f"{npu.device_count()} x {card.name}, {card.total_memory / 2**30:.2f} GiB each"


def _allreduce() -> str:
    context = multiprocessing.get_context("spawn")
    deadline = time.monotonic() + _ALLREDUCE_SECONDS
    with tempfile.TemporaryDirectory(prefix="torch-npu-go-") as folder:
        ranks = {}
        try:
            for rank in range(_RANKS):
                answers, theirs = context.Pipe(duplex=False)
                process = context.Process(target=_run_rank, args=(rank, folder, theirs))
                process.start()
                theirs.close()
                ranks[answers] = process
            _collect(list(ranks), deadline)
        finally:
            for process in ranks.values():
                process.kill()
                process.join()
    return f"{_RANKS} ranks on hccl gave the right sums"


def _collect(answers: list[Connection], deadline: float) -> None:
    waiting = set(answers)
    while waiting:
        ready = multiprocessing.connection.wait(waiting, max(0, deadline - time.monotonic()))
        if not ready:
            raise RuntimeError(f"the ranks did not finish within {_ALLREDUCE_SECONDS} s")
        for rank, answer in enumerate(answers):
            if answer in ready:
                waiting.remove(answer)
                try:
                    problem = answer.recv()
                except EOFError:
                    problem = "it ended without an answer"
                if problem:
                    raise RuntimeError(f"rank {rank}: {problem}")


def _run_rank(rank: int, folder: str, answer: Connection) -> None:
    try:
        import torch
        import torch.distributed as dist

        import torch_npu_go  # noqa: F401

        sys.modules["torch_npu"].npu.set_device(rank)
        store = dist.FileStore(os.path.join(folder, "store"), _RANKS)  # type: ignore[attr-defined]
        dist.init_process_group("hccl", store=store, rank=rank, world_size=_RANKS)
        values = torch.arange(1 << 16, dtype=torch.float32)
        total = (values * (rank + 1)).to("npu")
        dist.all_reduce(total)
        is_right = torch.equal(total.cpu(), values * sum(range(1, _RANKS + 1)))
        dist.destroy_process_group()
        answer.send("" if is_right else "the sums are wrong")
    except Exception as error:
        answer.send(f"{type(error).__name__}: {error}")
