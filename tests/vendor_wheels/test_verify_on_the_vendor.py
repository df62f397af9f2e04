"""Some rules are in torch_npu itself, so the stand-in for CANN suffices to measure them."""

import json
import os
import sys

from support.processes import run_command

VERIFY = [sys.executable, "-m", "_torch_npu_go.cli", "verify"]


def test_the_wheel_refuses_what_a_rule_says(tmp_path):
    path = tmp_path / "report.json"
    run_command([*VERIFY, "--only", "interface/hccl_options", "--report", path])
    report = json.loads(path.read_text())
    assert not report["builtin"] and report["chip"] == "Ascend910B3"
    assert report["versions"]["torch_npu"].startswith(os.environ["VENDOR_WHEEL"])
    [rule] = report["rules"]
    assert rule["outcome"] == "agrees" and rule["breaking"]["error"].startswith("TypeError")


def test_a_card_is_not_taken_for_another():
    result = run_command([*VERIFY, "--chip", "950"], check=False)
    assert result.returncode == 2 and "this is a real Ascend910B3" in result.stderr
