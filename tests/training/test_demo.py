import re
from pathlib import Path

import pytest

from support.processes import torchrun

DEMO = Path(__file__).parents[2] / "examples/demo/finetune.py"


def run_demo(tmp_path, **env):
    output = torchrun(DEMO, "--checkpoint", tmp_path / "saved", env=env, timeout=580).stdout
    before, after = map(float, re.search(r"went from (\S+) to (\S+)\.\n", output).groups())
    assert after < 0.7 * before
    assert f"blank model, whose loss is {after:.3f}" in output
    return output


def test_without_the_hub_it_says_so_and_trains_a_fresh_model(tmp_path):
    output = run_demo(tmp_path, HF_HUB_OFFLINE="1", HF_HOME=str(tmp_path / "empty"))
    assert "Training a small fresh model instead" in output


@pytest.mark.long
def test_it_fine_tunes_the_pretrained_model(tmp_path):
    assert "Fine-tuning distilbert/distilgpt2" in run_demo(tmp_path)
