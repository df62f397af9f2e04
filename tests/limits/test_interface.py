"""Calls that the vendor's Python refuses or misreads. tests/vendor_wheels shows that it does."""

import warnings

import pytest
import torch
import torch.distributed as dist

from support.processes import run_ranks
from torch_npu_go import AscendWarning, patches

import torch_npu  # isort: skip


def gathered(**root):
    parts = [torch.zeros(1).npu()]
    dist.gather(torch.ones(1).npu(), parts, **root)
    return parts[0].item()


def card_after(method, *device):
    return getattr(torch.nn.Linear(1, 1), method)(*device).weight.device.index


def outcomes(_rank, mapped):
    if not mapped:
        patches.revert("cuda")
    options = torch_npu._C._distributed_c10d.ProcessGroupHCCL.Options
    calls = {
        "another card": lambda: torch.nn.Linear(1, 1).npu(1).weight.device.index,
        "a string": lambda: torch.nn.Linear(1, 1).npu("npu:1").weight.device.index,
        "a device": lambda: torch.nn.Linear(1, 1).npu(torch.device(1)).weight.device.index,
        "options": lambda: options(is_high_priority_stream=True).is_high_priority_stream,
        "group_dst": lambda: gathered(group_dst=0),
        "portable": lambda: (
            card_after("npu") + card_after("npu", 0) + card_after("to", 1) == gathered(dst=0)
            and not options().is_high_priority_stream
        ),
    }
    seen = {}
    for name, call in calls.items():
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always", AscendWarning)
            try:
                assert call() == 1
                seen[name] = "warns" if any(w.filename == __file__ for w in warned) else "silent"
            except RuntimeError as error:
                seen[name] = (
                    "raises" if "Module.npu" in str(error) or "argument" in str(error) else error
                )
    return seen


@pytest.mark.parametrize(("strict", "reported"), [("0", "warns"), ("1", "raises")])
@pytest.mark.parametrize("mapped", [False, True], ids=["unmapped", "mapped"])
def test_each_is_a_finding_unless_the_mapping_mends_it(strict, reported, mapped):
    [seen] = run_ranks(outcomes, 1, mapped, env={"TORCH_NPU_GO_STRICT": strict})
    mended = "silent" if mapped else reported
    assert seen == {
        **dict.fromkeys(["another card", "a string", "a device"], reported),
        **dict.fromkeys(["options", "group_dst"], mended),
        "portable": "silent",
    }
