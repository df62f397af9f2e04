"""Every workaround of an op, from the tables: strict mode refuses the call and offers the
workaround, which then gives the CPU's values and gradients."""

import random
import re
import warnings

import pytest
import torch
from torch.utils._pytree import tree_flatten, tree_map

import torch_npu_go
from _torch_npu_go import core
from _torch_npu_go.cli.verify.calls import prepare
from _torch_npu_go.cli.verify.vocabulary import vocabulary
from support.processes import run_fresh
from torch_npu_go.patches._workarounds.plans import dtypes_in, watches

OFFER = "run with --workarounds"
DTYPES = [torch.float64, torch.complex64, torch.complex128, torch.float16, torch.bfloat16]
DTYPES += [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
# Any integer will do in these, and the samples have only ones.
FREE_ARGUMENTS = "self", "input", "src", "source", "tensors", "values"


def checks(chip):
    return core.call("plan_checks", setting={"chip": chip, "cards": 8, "builtin": True}, only="")


def cases(chip, share):
    """The trial of each generated rule, and each op in each dtype for which it is watched."""
    names, found = vocabulary(0) | {"call": lambda op, **changes: (op, changes)}, []
    for check in checks(chip):
        if check["effect"] == "fails" and re.fullmatch(r"call\([^;]*\)", check["breaks"]):
            found.append(eval(check["breaks"], names))
    for watch in watches():
        if watch["op"].startswith("aten::"):
            for name, bits in watch["dtypes"].items():
                found += [(watch["op"], {name: d}) for d in DTYPES if d in dtypes_in(bits)]
    # The CPU divides by zero in some losses of integers.
    found = [c for c in found if "loss" not in c[0] or not set(c[1].values()) & set(DTYPES[5:])]
    labelled = {f"{op} {changes}": (op, changes) for op, changes in found}
    return dict(random.Random(3).sample(list(labelled.items()), int(share * len(labelled))))


def moved(value, device):
    def move(tensor):
        if isinstance(tensor, torch.device):
            return torch.device(device)
        return tensor.detach().to(device, copy=True) if torch.is_tensor(tensor) else tensor

    return tree_map(move, value)


def varied(tensor):
    if not torch.is_tensor(tensor) or tensor.is_floating_point():
        return tensor
    steps = torch.arange(tensor.numel()).view(tensor.shape)
    if tensor.is_complex():
        return tensor + 0.25j * (steps + 1)
    return (steps % 2 == 0) if tensor.dtype == torch.bool else (steps * 37 % 101 + 1).to(tensor)


def sibling(op, arguments, is_out):
    """The op's out= or in-place form, if it has one with the same arguments."""
    name = op.overloadpacket.__name__ + ("" if is_out else "_")
    wanted = [(a.name, str(a.type)) for a in op._schema.arguments]
    packet = getattr(torch.ops.aten, name, None)
    for other in (getattr(packet, n) for n in (packet.overloads() if packet else ())):
        own = [(a.name, str(a.type)) for a in other._schema.arguments if not a.is_out]
        outs = [a.name for a in other._schema.arguments if a.is_out]
        if own == wanted and bool(outs) == is_out and other is not op:
            results = tree_flatten(op(**moved(arguments, "cpu")))[0]
            if not outs or len(outs) == len(results):
                return other, arguments | {
                    name: torch.empty(0, dtype=result.dtype)
                    for name, result in zip(outs, results, strict=False)
                }
    raise LookupError(name)


def outcome(op, arguments, device, with_gradient):
    """The results, the arguments afterwards, and the gradients."""
    arguments = moved(arguments, device)
    tensors = [t for t in tree_flatten(arguments)[0] if torch.is_tensor(t)]
    leaves = [t for t in tensors[:1] if with_gradient and t.requires_grad_() is t]
    results = tree_flatten(op(**arguments))[0]
    gradients = ()
    if with_gradient:
        outputs = [r for r in results if torch.is_tensor(r) and r.requires_grad]
        seeds = [torch.ones(r.shape, dtype=r.dtype).to(r.device) for r in outputs]
        gradients = torch.autograd.grad(outputs, leaves, seeds)
    everything = [*results, *tensors, *gradients]
    assert all(t.device.type == device for t in everything if torch.is_tensor(t))
    return moved(everything, "cpu")


def calls(chip, share):
    """The calls that the CPU takes, each with its outcome there."""
    for label, (key, changes) in cases(chip, share).items():
        try:
            op, sample = prepare(key, **changes)
        except AttributeError:  # not in this torch
            continue
        sample = moved(sample, "cpu")
        richer = sample | {n: tree_map(varied, sample[n]) for n in FREE_ARGUMENTS if n in sample}
        forms = {"": lambda a, op=op: (op, a), "gradient": lambda a, op=op: (op, a)}
        forms["out"] = lambda a, op=op: sibling(op, a, is_out=True)
        forms["in place"] = lambda a, op=op: sibling(op, a, is_out=False)
        for form, make in forms.items():
            for arguments in richer, sample:
                try:
                    call = *make(arguments), "cpu", form == "gradient"
                    yield f"{label} {form}", call, outcome(*call)
                    break
                except (RuntimeError, LookupError, TypeError, ValueError):
                    continue


def attempt(call):
    op, arguments, _, with_gradient = call
    try:
        return outcome(op, arguments, "npu", with_gradient)
    except RuntimeError as error:
        return str(error)


def differs(op, got, expected):
    if torch.Tag.nondeterministic_seeded in op.tags:
        got, expected = (
            [(t.shape, t.dtype) for t in side if torch.is_tensor(t)] for side in (got, expected)
        )
        return got != expected and f"{got} is not {expected}"
    is_rough = any(getattr(t, "dtype", None) in (torch.float16, torch.bfloat16) for t in expected)
    slack = {"atol": 0.05, "rtol": 0.05} if is_rough else {}
    try:
        torch.testing.assert_close(got, expected, equal_nan=True, **slack)
    except AssertionError as error:
        return " ".join(str(error).split())
    return False


def run_grid(chip, share):
    warnings.simplefilter("ignore")
    listed = list(calls(chip, share))
    worked = {label: attempt(call) for label, call, _ in listed}
    torch_npu_go.patches.revert("workarounds")
    faults, answered, unanswered = {}, 0, []
    for label, call, expected in listed:
        bare, got = attempt(call), worked[label]
        if not isinstance(bare, str) or "TORCH_NPU_GO_STRICT" not in bare:
            continue
        if OFFER not in bare:
            unanswered.append(label)
            fault = not isinstance(got, str) and "was worked around with no offer"
        else:
            answered += 1
            fault = got if isinstance(got, str) else differs(call[0], got, expected)
        if fault:
            faults[label] = fault[:200]
    return faults, answered, unanswered


@pytest.mark.parametrize(
    ("chip", "share"),
    [("910B3", 0.15), *(pytest.param(c, 1, marks=pytest.mark.long) for c in ("910B3", "950"))],
)
def test_each_refused_call_passes_with_the_cpus_values_and_gradients(chip, share):
    env = {"TORCH_NPU_GO_STRICT": "1", "TORCH_NPU_GO_WORKAROUNDS": "1", "TORCH_NPU_GO_CHIP": chip}
    faults, answered, unanswered = run_fresh(run_grid, chip, share, env=env, timeout=550)
    assert faults == {}
    assert answered > max(10 * len(unanswered), 1000 * share), unanswered
