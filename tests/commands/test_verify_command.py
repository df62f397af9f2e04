import json
import sys

import pytest
import torch

from support.processes import run_command, run_python

VERIFY = [sys.executable, "-m", "_torch_npu_go.cli", "verify"]


@pytest.mark.parametrize("chip", ["910B3", "950", "310P3", "910A"])
def test_the_built_in_device_does_as_every_rule_says(chip, tmp_path):
    path = tmp_path / "report.json"
    result = run_command([*VERIFY, "--chip", chip, "--report", path], timeout=550)
    report = json.loads(path.read_text())
    assert report["chip"] == f"Ascend{chip}" and report["versions"]["torch"] == torch.__version__
    unmeasured = [rule["rule"] for rule in report["rules"] if rule["outcome"] != "agrees"]
    assert unmeasured == [] or torch.__version__ < "2.16"
    assert f"{len(report['rules']) - len(unmeasured)} agree, 0 disagree" in result.stdout


def test_wrong_rules_are_reported_and_no_ending_stops_the_run(tmp_path):
    path = tmp_path / "report.json"
    result = run_python(
        f"""
        import sys
        from _torch_npu_go import cli, core

        def with_wrong_rules(function, /, **arguments):
            answer = plain_call(function, **arguments)
            if function != "plan_checks":
                return answer
            [right] = answer
            return [
                right | {{"breaks": right["keeps"]}},
                right | {{"keeps": right["breaks"]}},
                right | {{"breaks": "import os; os.abort()"}},
                right | {{"breaks": "t(2) @ t(3)"}},
                right | {{"keeps": "import os; rank and os._exit(3); dist.barrier()", "ranks": 2}},
                right,
            ]

        if __name__ == "__main__":
            plain_call, core.call = core.call, with_wrong_rules
            options = ["--only", "dtype/tanh_backward", "--report", {str(path)!r}]
            sys.exit(cli.main(["verify", *options]))
        """,
        check=False,
    )
    assert result.returncode == 1, result.stderr
    rules = json.loads(path.read_text())["rules"]
    assert [rule["reason"] for rule in rules] == [
        "the call that should break the rule passed",
        "the call that should pass raised",
        "the call that should be reported died",
        "the call that should break the rule failed for another cause",
        "the call that should pass died",
        "",
    ]
    assert rules[2]["breaking"]["error"] == "Aborted"
    assert result.stdout.count("dtype/tanh_backward: ") == 5
    assert f"Ascend910B3 (built in, torch {torch.__version__}" in result.stdout
    assert "1 agree, 5 disagree" in result.stdout


@pytest.mark.parametrize(
    ("options", "env", "cause"),
    [
        (["--chip", "H100"], {}, "H100"),
        (["--only", "dtipe"], {}, "dtipe"),
        (["--report", "/no/such/folder/report.json"], {}, "/no/such/folder"),
        ([], {"TORCH_NPU_GO_RUNTIME": "vendor"}, "torch_npu failed to load"),
    ],
)
def test_bad_input_is_named(options, env, cause):
    result = run_command([*VERIFY, *options], env=env, check=False)
    assert result.returncode == 2
    assert cause in result.stderr and "Traceback" not in result.stderr


def test_rules_that_need_more_cards_are_not_measured():
    result = run_command([*VERIFY, "--only", "interface/module"], env={"TORCH_NPU_GO_DEVICES": "1"})
    assert "2 not measured, because it needs more cards" in result.stdout


def test_ctrl_c_keeps_what_has_been_measured(tmp_path):
    path = tmp_path / "report.json"
    result = run_python(
        f"""
        import os, signal, sys
        from _torch_npu_go import cli, core

        def with_an_interruption(function, /, **arguments):
            answer = plain_call(function, **arguments)
            if function != "plan_checks":
                return answer
            [check] = answer
            interrupt = f"import os, time; os.kill({{os.getpid()}}, 2); time.sleep(60)"
            return [check, check | {{"breaks": interrupt}}, dict(check)]

        if __name__ == "__main__":
            signal.signal(signal.SIGINT, signal.default_int_handler)
            plain_call, core.call = core.call, with_an_interruption
            options = ["--only", "dtype/tanh_backward", "--report", {str(path)!r}]
            sys.exit(cli.main(["verify", *options]))
        """,
        check=False,
    )
    assert result.returncode == 130, result.stderr
    outcomes = [rule["outcome"] for rule in json.loads(path.read_text())["rules"]]
    assert outcomes == ["agrees", "unmeasured", "unmeasured"]
    assert "2 not measured, because the run was interrupted" in result.stdout
