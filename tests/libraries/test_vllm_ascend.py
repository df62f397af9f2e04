"""vllm-ascend, from its wheel and unedited, in strict mode with the mapping off."""

import json
import os
import sys
from pathlib import Path

import pytest

from support.libraries import installed_apart, run_bare

pytestmark = pytest.mark.long

JOB = Path(__file__).with_name("vllm_job.py")
OFFLINE = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_HOST_IP": "127.0.0.1",  # or it finds its own address by the route to a public one
    "GLOO_SOCKET_IFNAME": "lo",
}


@pytest.mark.parametrize("cards", [1, 2])
def test_its_greedy_tokens_are_those_of_transformers(tmp_path, cards):
    packages = installed_apart("vllm_ascend")
    env = OFFLINE | {
        # It writes logs and settings under the home folder. The built adapter is still shared.
        "HOME": str(tmp_path),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
        "VLLM_CACHE_ROOT": str(packages / ".cache"),
        "TVM_FFI_DISABLE_TORCH_C_DLPACK": "1",  # spares a compilation
    }
    options = json.dumps({"tensor_parallel_size": cards})
    printed = run_bare([sys.executable, JOB, tmp_path / "model", options], packages, tmp_path, env)
    found, expected = json.loads(printed.partition("TOKENS")[2].splitlines()[0])
    assert found == expected
    assert len({token for answer in expected for token in answer}) > 20
