"""What every command's report shares: findings, a verdict and evidence."""

import json
import os
import signal
import subprocess
import sys
import textwrap

import pytest
import torch

from support.libraries import installed_apart
from support.planning import COMMAND, answer, launcher
from support.processes import run_command


def run(folder, source, options="", python=(sys.executable,)):
    (folder / "job.py").write_text(textwrap.dedent(source))
    return answer(folder, options, [*python, "job.py"], subcommand="run", check=False)


def rules(report):
    return {(f["file"].rpartition("/")[2], f["line"]): f["rule"] for f in report["findings"]}


def test_a_job_shows_what_ran_whose_code_it_was_and_what_its_source_holds(tmp_path):
    library = tmp_path / "site-packages"
    library.mkdir()
    (library / "helper.py").write_text("def widen(x):\n    return x.double()\n")
    project = tmp_path / "project"
    project.mkdir()
    (project / "unused.py").write_text("import cupy\n")
    (project / "used.py").write_text("def later():\n    import cupy\n")
    source = """\
        import sys, torch, torch_npu
        sys.path += ["site-packages", "project"]
        import helper, used
        x = torch.ones(2, 8, device="cuda")
        for _ in range(3):
            torch_npu.npu_rms_norm(x, x[0])
        for _ in range(1000):
            x + x
        helper.widen(x)
        torch.ones(2, dtype=torch.float64).cuda().tanh()
        import os; os._exit(0)
    """
    done = run(tmp_path, source, "--check project --chip 910B4 --report page.html")
    report = done.report
    assert (done.status, report["verdict"]) == (0, "runs_with_workarounds")
    assert f"torch-npu-go: {report['headline']}\n" in done.stderr
    found = {f["file"].rpartition("/")[2]: f for f in report["findings"]}
    assert {name: (f["severity"], f["library"]) for name, f in found.items()} == {
        "job.py": ("note", ""),
        "helper.py": ("warning", "helper"),
        "used.py": ("warning", ""),
        "unused.py": ("note", ""),
    }
    assert "ToKernelNpu.cpp" in found["helper.py"]["source"] and found["job.py"]["source"]
    evidence = report["evidence"]
    assert evidence["fused_ops"] == {"npu_rms_norm": 3} and 1003 <= evidence["kernels"] < 1020
    assert evidence["versions"]["torch"] == torch.__version__
    assert "910B4" in evidence["settings"]["TORCH_NPU_GO_CHIP"]
    assert "return x.double()" in (tmp_path / "page.html").read_text()


def test_a_script_or_list_that_the_jobs_own_names_counts_as_used(tmp_path):
    files = {
        "go.sh": 'source "${ENV:-sub/env.sh}"  # not sub/other.sh\nexec "$@"',
        "sub/env.sh": '. "$(dirname "$BASH_SOURCE")/count.sh"',
        "sub/count.sh": "false && nvidia-smi\n: go.sh",
        "sub/other.sh": "nvidia-smi",
        "requirements.txt": "-r requirements/base.txt",
        "requirements/base.txt": "cupy",
        "requirements/docs.txt": "cupy",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    done = run(tmp_path, "import torch", "--check .", python=["bash", "go.sh", sys.executable])
    assert {f["file"]: f["severity"] for f in done.report["findings"]} == {
        "./sub/count.sh": "warning",
        "./sub/other.sh": "note",
        "./requirements/base.txt": "warning",
        "./requirements/docs.txt": "note",
    }
    assert "Not reached by this job" in done.stderr and "Needs no edit" not in done.stderr


def test_torchrun_starts_a_rank_for_each_gpu_that_it_is_asked_for(tmp_path):
    torchrun = [COMMAND.with_name("torchrun"), *launcher("gpu")[3:]]
    source = "import os; assert os.environ['WORLD_SIZE'] == '3'"
    assert run(tmp_path, source, "--devices 3", python=torchrun).status == 0


@pytest.mark.long
def test_a_rank_that_only_exits_is_told_in_the_launchers_words(tmp_path):
    [finding] = run(tmp_path, "raise SystemExit(3)", python=launcher(1)).report["findings"]
    assert finding["message"] == "ChildFailedError: job.py FAILED"


def test_gloos_loss_of_a_failed_peer_is_an_echo(tmp_path):
    source = """\
        import signal, torch.distributed as dist
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        dist.init_process_group("gloo")
        if dist.get_rank() == 1:
            import cupy
        dist.barrier()
    """
    done = run(tmp_path, source, python=launcher(2))
    assert "by peer" in done.stderr
    assert rules(done.report) == {("job.py", 5): "crash/gpu_package"}


@pytest.mark.long
def test_an_exception_under_hydra_is_a_finding_at_its_line(tmp_path):
    source = f"""\
        import sys
        sys.path.append({str(installed_apart("hydra"))!r})
        import hydra
        @hydra.main(version_base=None, config_path=None)
        def main(config):
            import cupy
        main()
    """
    assert rules(run(tmp_path, source).report) == {("job.py", 6): "crash/gpu_package"}


def test_one_ranks_exception_is_the_finding_and_its_echoes_are_not(tmp_path):
    source = """\
        import torch, torch.distributed as dist
        dist.init_process_group("nccl")
        torch.cuda.set_device(dist.get_rank())
        if dist.get_rank() == 1:
            import transformer_engine
        dist.all_reduce(torch.ones(1, device="cuda"))
    """
    report = run(tmp_path, source, python=launcher(2)).report
    assert report["verdict"] == "did_not_finish"
    assert rules(report) == {("job.py", 5): "crash/gpu_package"}
    assert report["findings"][0]["ranks"] == [1]


CHILD = """\
import multiprocessing
def work():
    import cupy
if __name__ == "__main__":
    multiprocessing.get_context({!r}).Process(target=work).start()
"""


@pytest.mark.parametrize(
    ("source", "line", "rule"),
    [
        ("import sys\nsys.excepthook = lambda *_: None\nimport cupy", 3, "gpu_package"),
        ("import ctypes\nctypes.CDLL('libnvidia-ml.so.0')", 2, "nvml"),
        ("import fused_layer_norm_cuda", 1, "cuda_extension"),
        ("import json\n\njson.loads('{')", 3, "unexplained"),
        ("x = 1\nx = (", 2, "unexplained"),
        ("class E(Exception):\n    __str__ = None\nraise E", 3, "unexplained"),
        (CHILD.format("fork"), 3, "gpu_package"),
        (CHILD.format("spawn"), 3, "gpu_package"),
    ],
)
def test_an_uncaught_exception_is_a_finding_whatever_the_exit_status(tmp_path, source, line, rule):
    done = run(tmp_path, source, python=["sh", "-c", '"$0" "$1"; true', sys.executable])
    assert (done.status, done.report["verdict"]) == (0, "did_not_finish")
    assert rules(done.report) == {("job.py", line): f"crash/{rule}"}


@pytest.mark.parametrize(
    ("ending", "said"),
    [
        ("raise SystemExit('the loss is NaN')", "exited with 1,"),
        ("os._exit(3)", "exited with 3,"),
        pytest.param("signal.raise_signal(2)", "KeyboardInterrupt at", marks=pytest.mark.long),
        pytest.param("signal.raise_signal(9)", "was killed", marks=pytest.mark.long),
    ],
)
def test_a_process_that_fails_behind_a_pipe_is_no_pass(tmp_path, ending, said):
    source = f"""\
        import os, signal, torch
        # A shell's background job starts with SIGINT ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        torch.ones(2, device="cuda").sum()
        {ending}
    """
    done = run(tmp_path, source, python=["sh", "-c", '"$0" "$1" | cat', sys.executable])
    assert (done.status, done.report["verdict"]) == (0, "did_not_finish")
    assert said in done.report["headline"]


def test_a_job_that_ends_cleanly_on_a_signal_did_not_finish(tmp_path):
    source = """\
        import os, signal, sys, time
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        os.kill(os.getppid(), signal.SIGTERM)
        time.sleep(60)
    """
    done = run(tmp_path, source)
    assert (done.status, done.report["verdict"]) == (0, "did_not_finish")


def test_a_thread_that_dies_is_a_warning_and_a_caught_exception_is_nothing(tmp_path):
    source = """\
        import multiprocessing, threading
        try:
            import cupy
        except ImportError:
            threading.Thread(target=lambda: 1 / 0).start()
    """
    done = run(tmp_path, source)
    [finding] = done.report["findings"]
    assert (finding["line"], finding["severity"]) == (5, "warning")
    assert "Exception in thread" in done.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_check_writes_both_reports_and_quotes_a_file_however_it_was_saved(
    tmp_path, encoding, ending
):
    (tmp_path / "a.py").write_bytes(f"x = 1{ending}import cupy  # 训练{ending}".encode(encoding))
    reports = ["--report", "a.json", "--report", "a.HTML"]
    done = run_command([COMMAND, "check", "a.py", *reports], cwd=tmp_path, check=False)
    report = json.loads((tmp_path / "a.json").read_text())
    assert (done.returncode, report["exit_status"], report["verdict"]) == (1, 1, "needs_edits")
    assert rules(report) == {("a.py", 2): "source/gpu_package"}
    assert "<i>2</i>import cupy  # 训练</span>" in (tmp_path / "a.HTML").read_text("utf-8")


def test_a_path_and_a_source_line_stay_text_in_the_warning_and_the_summary(tmp_path):
    name = "a\x1b[2J\nb.py"
    (tmp_path / name).write_text("import torch\ntorch.ones(1).cuda().double()  # \x1b[31m\n")
    printed = answer(tmp_path, "", [sys.executable, name], subcommand="run").stderr
    assert "\x1b" not in printed and printed.count(r"a\x1b[2J\nb.py") == 2
    assert r"double()  # \x1b[31m" in printed


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_long_check_can_be_stopped_and_the_jobs_report_is_kept(tmp_path, stop):
    os.mkfifo(tmp_path / "endless.py")
    command = [COMMAND, "run", "--check", "endless.py", "--report", "r.json", "--", "false"]
    with (
        subprocess.Popen(
            command, cwd=tmp_path, preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL)
        ) as process,
        open(tmp_path / "endless.py", "w"),
    ):
        process.send_signal(stop)
        assert process.wait(60) == 1
    [gap] = json.loads((tmp_path / "r.json").read_text())["incomplete"]
    assert "interrupted" in gap


def test_a_missing_path_is_refused_before_the_job_runs(tmp_path):
    done = run(tmp_path, "print('ran')", "--check nowhere")
    assert (done.status, done.stdout) == (2, "") and "'nowhere'" in done.stderr
