"""`.double()` gives float32 on a card. Default mode keeps float64, and judges it as float32.

Strict mode really casts, so it is the reference: default mode must tell of a failure exactly
where strict mode fails.
"""

import copy
import random
import re
import warnings

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol
import torch.nn.functional as F

import torch_npu_go  # noqa: F401
from support.processes import run_ranks


def true_doubles():
    return torch.ones(4, dtype=torch.float64).npu()


STEPS = {
    "arithmetic": lambda x: x.square() * 0.5 + 1,
    "with a float32": lambda x: x + torch.ones(4, device="npu"),
    "with a true float64": lambda x: x * true_doubles(),
    "into a true float64": lambda x: true_doubles().add_(x),
    "into a part of one": lambda x: true_doubles()[:2].copy_(x[:2]).repeat(2),
    "a true one added in place": lambda x: x.clone().add_(true_doubles()),
    "a view": lambda x: x.view(2, 2).mT.flatten(),
    "a clone": lambda x: x.clone(),
    "a deep copy": lambda x: copy.deepcopy(x),
    "a stack": lambda x: torch.stack([x, x]).sum(0),
    "a join": lambda x: torch.cat([x[:2], x[2:]]),
    "a repeat": lambda x: x[:2].repeat(2),
    "a pad": lambda x: F.pad(x[:2], [1, 1]),
    "a choice": lambda x: torch.where(x > 0, x, 0.0),
    "a like": lambda x: torch.ones_like(x),
    "a new": lambda x: x.new_zeros(4),
    "a lent type": lambda x: torch.ones(4, device="npu").type_as(x),
    "a diagonal": lambda x: x.diag().sum(0),
    "blocks": lambda x: torch.block_diag(x[:2], x[2:]).sum(0),
    "another card": lambda x: x.to("npu:1").to("npu:0"),
    "the host and back": lambda x: x.cpu().npu(),
    "a gather": lambda x: funcol.all_gather_tensor(x, 0, dist.group.WORLD).wait(),
    "a cast that names a device": lambda x: x.float().to("npu", torch.float64),
    "the cast again": lambda x: x.float().double(),
}
ENDS = ("x.norm()", "x.quantile(0.5).norm()", "x.sort()", "dist.all_reduce(x)")
GRADIENTS = ("x.softmax(0)[0]", "x.softmax(0).float().sum()", "x.log_softmax(0)[1:].mean()")


def fails(source, x, label):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            # A line warns once, so each case is a file of its own.
            exec(compile(source, f"{label} {source}", "exec"), {"x": x, "dist": dist})
        except RuntimeError as error:
            assert "TORCH_NPU_GO_STRICT" in str(error)
            return True
    return any(re.search("this (fails|needs a work)", str(warning.message)) for warning in caught)


def outcomes(_rank):
    warnings.simplefilter("ignore")
    chooser = random.Random(13)
    programs = {(step,) for step in STEPS}
    programs |= {tuple(chooser.choices(list(STEPS), k=3)) for _ in range(100)}
    failed = {}
    for program in sorted(programs):
        x = torch.ones(4, device="npu").double()
        for step in program:
            x = STEPS[step](x)
        failed |= {(program, end): fails(end, x, program) for end in ENDS}
    for loss in GRADIENTS:
        leaves = {"cast": torch.ones(4, device="npu"), "true": true_doubles()}
        for origin, leaf in leaves.items():
            x = leaf.requires_grad_().double()
            failed[origin, loss] = fails(f"{loss}.backward()", x, origin)
    return failed


def test_default_mode_tells_of_a_failure_where_strict_mode_fails():
    [told], [happened] = (
        run_ranks(outcomes, 1, env={"TORCH_NPU_GO_STRICT": strict}) for strict in "01"
    )
    assert 0.1 < sum(happened.values()) / len(happened) < 0.9
    assert {case for case in happened if told[case] != happened[case]} == set()
