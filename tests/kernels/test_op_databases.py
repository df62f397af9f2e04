import against_cpu
import pytest
import torch

from support.processes import run_fresh

SHARDS = 2
# PyTorch picks their accumulator by device type: float32 on the CPU, and bfloat16 elsewhere.
EXCEPTIONS = {
    ("nn.functional.linear_cross_entropy.chunked", torch.bfloat16),
    ("nn.functional.linear_cross_entropy.chunked_none", torch.bfloat16),
}


@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize(
    "dtype",
    [
        torch.float32,
        pytest.param(torch.bfloat16, marks=pytest.mark.long),
        pytest.param(torch.int64, marks=pytest.mark.long),
    ],
    ids=str,
)
def test_every_opinfo_op_agrees_with_the_cpu(dtype, shard):
    compared, failures = run_fresh(against_cpu.check_ops, dtype, shard, SHARDS, timeout=580)
    assert {name: why for name, why in failures.items() if (name, dtype) not in EXCEPTIONS} == {}
    assert compared > 2000


def test_every_moduleinfo_module_agrees_with_the_cpu():
    compared, failures = run_fresh(against_cpu.check_modules, timeout=580)
    assert failures == {}
    assert compared > 1000
