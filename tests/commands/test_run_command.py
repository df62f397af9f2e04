import json
import os
import signal
import subprocess
import sys
import textwrap

import pytest

from support.processes import run_command

CLI = [sys.executable, "-m", "_torch_npu_go.cli"]
TORCHRUN = [
    *(sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2", "--rdzv_backend=c10d"),
    *("--rdzv_endpoint=127.0.0.1:0", "--local_addr=127.0.0.1"),
]

FSDP_SCRIPT = """
import copy, functools, os
import torch_npu
import torch
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel, ShardingStrategy
from torch.distributed.fsdp.wrap import size_based_auto_wrap_policy

def losses(model, device):
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.1)
    for _ in range(5):
        optimizer.zero_grad()
        loss = model(torch.ones(2, 2).to(device)).sum()
        loss.backward()
        optimizer.step()
        yield loss.item()

rank = int(os.environ["LOCAL_RANK"])
torch.npu.set_device(rank)
dist.init_process_group("hccl")
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
expected = list(losses(copy.deepcopy(model), "cpu"))
sharded = FullyShardedDataParallel(
    model,
    sharding_strategy=ShardingStrategy.FULL_SHARD,
    auto_wrap_policy=functools.partial(size_based_auto_wrap_policy, min_num_params=1),
    device_id=torch.device("npu", rank),
)
torch.testing.assert_close(list(losses(sharded, "npu")), expected, atol=1e-5, rtol=1e-5)
assert not torch.cuda.is_available()
dist.destroy_process_group()
"""


def script(folder, source):
    path = folder / "script.py"
    path.write_text(textwrap.dedent(source))
    return path


def run(*words, **options):
    return run_command([*CLI, "run", *words], check=False, **options)


@pytest.mark.founding
def test_a_script_for_the_vendors_package_runs_unedited(tmp_path):
    report = tmp_path / "report.json"
    options = ["--strict", "--no-cuda", "--report", report]
    result = run(*options, "--", *TORCHRUN, script(tmp_path, FSDP_SCRIPT))
    assert result.returncode == 0, result.stderr
    summary = json.loads(report.read_text())
    assert (summary["version"], summary["strict"], summary["findings"]) == (1, True, [])
    assert summary["incomplete"] == []
    assert [card["card"] for card in summary["memory"]] == [0, 1]
    assert {"all_gather", "reduce_scatter"} <= {c["collective"] for c in summary["collectives"]}


def test_one_summary_covers_all_ranks_however_they_end(tmp_path):
    source = """\
        import multiprocessing, os, signal, sys
        import torch, torch.distributed as dist

        def work(rank):
            torch.cuda.set_device(rank)
            dist.init_process_group("nccl", f"file://{sys.argv[1]}", rank=rank, world_size=2)
            torch.empty(3 << 20, dtype=torch.uint8, device="cuda")
            torch.cuda.reset_peak_memory_stats()
            dist.all_reduce(torch.ones(256, device="cuda"))
            torch.ones(1, device="cuda").double()
            if rank == 0:
                os.kill(os.getpid(), signal.SIGKILL)
            torch.empty(5 << 20, dtype=torch.uint8, device="cuda")

        fork = multiprocessing.get_context("fork")
        ranks = [fork.Process(target=work, args=(r,)) for r in (0, 1)]
        [rank.start() for rank in ranks], [rank.join() for rank in ranks]
        print(torch.npu.device_count())
        sys.exit(3)
    """
    path, report = script(tmp_path, source), tmp_path / "report.json"
    options = ["--devices", " 2", "--chip", "910b4", "--memory", "1G", "--report", report]
    result = run(
        *(*options, "--", sys.executable, path, tmp_path / "store"),
        env={"TORCH_DEVICE_BACKEND_AUTOLOAD": "0", "TORCH_NPU_GO_CUDA": "1"},
    )
    assert (result.returncode, result.stdout) == (3, "2\n"), result.stderr
    assert result.stderr.count(f"{path}:10: float64 (ranks 0, 1)") == 1, result.stderr
    summary = json.loads(report.read_text())
    assert (summary["exit_status"], summary["chips"]) == (3, ["Ascend910B4"])
    [finding] = summary["findings"]
    assert (finding["file"], finding["line"], finding["ranks"]) == (str(path), 10, [0, 1])
    assert finding["remedy"] in result.stderr
    peaks = [(m["peak_allocated_bytes"] >> 20, m["capacity_bytes"]) for m in summary["memory"]]
    assert peaks == [(3, 1 << 30), (5, 1 << 30)]
    assert summary["collectives"] == [{"collective": "all_reduce", "calls": 2, "bytes": 2048}]
    [gap] = summary["incomplete"]
    assert "(rank 0) was killed" in gap and gap in result.stderr


def test_a_job_whose_processes_all_end_on_purpose_is_complete(tmp_path):
    source = """
        import multiprocessing, os, pickle, torch

        def work(card):
            torch.empty(3 << 20, dtype=torch.uint8, device=f"npu:{card}")
            return card

        fork = multiprocessing.get_context("fork")
        rank = fork.Process(target=work, args=(0,))
        rank.start(), rank.join()
        with fork.Pool(1) as pool:
            pool.map(work, [4])
        list(torch.utils.data.DataLoader([5], num_workers=1, batch_size=None, collate_fn=work))
        work(1)
        list(torch.utils.data.DataLoader(range(2), num_workers=1))
        work(2)
        pickle.loads(pickle.dumps(os._exit))(0)
    """
    report = tmp_path / "report.json"
    result = run("--report", report, "--", sys.executable, script(tmp_path, source))
    summary = json.loads(report.read_text())
    assert (result.returncode, summary["processes"], summary["incomplete"]) == (0, 4, [])
    assert {0, 1, 2, 5} <= {card["card"] for card in summary["memory"]}
    assert "incomplete" not in result.stderr


def test_records_that_cannot_be_written_are_named(tmp_path):
    source = """
        import multiprocessing, os, resource, torch

        def allow_files_of(size):
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

        def never_writes():
            os.environ["_TORCH_NPU_GO_RECORDS"] = "/proc/self" + os.environ["_TORCH_NPU_GO_RECORDS"]
            torch.ones(1, device="npu").double()

        def stops_writing():
            x = torch.ones(1, device="npu")
            allow_files_of(0)
            x.double()

        def recovers():
            stops_writing()
            allow_files_of(resource.RLIM_INFINITY)

        for work in never_writes, stops_writing, recovers:
            process = multiprocessing.get_context("fork").Process(target=work)
            process.start(), process.join()
            print(process.pid)
    """
    report = tmp_path / "report.json"
    result = run("--report", report, "--", sys.executable, script(tmp_path, source))
    summary = json.loads(report.read_text())
    never, stops, _ = result.stdout.split()
    assert {gap.partition(")")[0] for gap in summary["incomplete"]} == {
        f"Process {never} could not write its record (no such file or directory",
        f"Process {stops} could not write its record (file too large",
    }
    assert (result.returncode, len(summary["findings"])) == (0, 1)
    assert "This summary may be incomplete" in result.stderr


def test_a_python_that_needs_no_torch_loads_none_and_keeps_its_sitecustomize(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MINE = True")
    source = "import sys, sitecustomize as s; print(s.MINE, 'torch' in sys.modules, sys.argv[1:])"
    path = os.pathsep.join([str(tmp_path), *sys.path])
    result = run(sys.executable, "-c", source, "--strict", "--", "a b", env={"PYTHONPATH": path})
    assert result.stdout == "True False ['--strict', '--', 'a b']\n"
    assert "nothing was checked" in result.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signals_are_passed_on(number):
    source = f"""
        import signal, sys
        signal.pthread_sigmask(signal.SIG_BLOCK, {{{int(number)}}})
        print("ready", flush=True)
        sys.exit(40 + signal.sigtimedwait({{{int(number)}}}, 60).si_signo)
    """
    command = [*CLI, "run", "--", sys.executable, "-c", textwrap.dedent(source)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as launcher:
        assert launcher.stdout.readline() == "ready\n"
        launcher.send_signal(number)
        assert launcher.wait(90) == 40 + number


def test_death_by_a_signal_gives_the_shells_status():
    assert run("sh", "-c", "kill -TERM $$").returncode == 128 + signal.SIGTERM


@pytest.mark.parametrize(
    ("words", "status", "complaint"),
    [
        ([], 2, "no command"),
        (["--", "no-such-program"], 127, "no-such-program"),
        (["--chip", "H100", "--", "echo", "ran"], 2, "Ascend910B3"),
        (["--devices", "many", "--", "echo", "ran"], 2, "whole number"),
        (["--memory", "lots", "--", "echo", "ran"], 2, "8GiB"),
        (["--report", "no/folder.json", "--", "echo", "ran"], 2, "no folder"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(tmp_path, words, status, complaint):
    result = run(*words, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (status, "")
    assert complaint in result.stderr and "Traceback" not in result.stderr


def test_ctrl_c_at_a_terminal_reaches_the_command_once():
    source = """
        import signal, sys
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        print("ready", flush=True)
        signal.sigtimedwait({signal.SIGINT}, 60)
        print("interrupted", flush=True)
        signal.sigtimedwait({signal.SIGTERM}, 60)
        sys.exit(8 if signal.SIGINT in signal.sigpending() else 7)
    """
    keyboard, terminal = os.openpty()
    command = ["setsid", "--ctty", *CLI, "run", sys.executable, "-c", textwrap.dedent(source)]
    with subprocess.Popen(command, stdin=terminal, stdout=subprocess.PIPE, text=True) as launcher:
        assert launcher.stdout.readline() == "ready\n"
        os.write(keyboard, b"\x03")
        assert launcher.stdout.readline() == "interrupted\n"
        launcher.terminate()
        assert launcher.wait(90) == 7
    os.close(keyboard)
    os.close(terminal)
