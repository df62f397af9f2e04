"""The calling module decides, in eager and in compiled code."""

import copy
import io
import json
import pickle
import sys
import types

import pytest
import torch

from support.processes import run_fresh, run_python
from torch_npu_go import patches

QUESTIONS = """
import torch

def ask(x):
    answers = [
        torch.cuda.is_available(),
        x.is_cuda,
        x.device.type == "cuda",
        "cuda" == x.device.type,
        not x.device.type != "cuda",
        x.device.type in ("cuda", "xpu"),
        torch.device("cuda").type == "cuda",
        x.type() == "torch.cuda.FloatTensor",
        x.half().type() in ["torch.cuda.HalfTensor"],
    ]
    return x + torch.tensor(answers, device="cuda")
"""


def asker(package):
    """The function `ask`, in a new module of that package."""
    name = f"{package}._asker"
    module = sys.modules[name] = types.ModuleType(name)
    exec(QUESTIONS, vars(module))
    return module.ask


def answers(ask, device="cuda"):
    return set(ask(torch.zeros(9, device=device)).tolist())


@pytest.mark.parametrize("module", ["__main__", "train", "torchlike", "my.transformers"])
def test_the_users_code_hears_yes(module):
    assert answers(asker(module)) == {1}


@pytest.mark.parametrize("module", ["torch.optim", "accelerate.state", "triton.runtime.driver"])
def test_packages_that_know_better_hear_the_truth(module):
    assert answers(asker(module)) == {0}
    probes = "torch.cuda.device_count(), torch.distributed.is_nccl_available()"
    built_with_nccl = torch.distributed.distributed_c10d._NCCL_AVAILABLE
    assert eval(probes, {"__name__": module, "torch": torch}) == (0, built_with_nccl)


def with_an_extended_table():
    patches.revert("cuda")
    patches.apply("cuda")
    return [answers(asker(name)) for name in ("my_lib.io", "trl", "peft", "peft.tuners.lora")]


def test_users_can_extend_the_table():
    setting = {"TORCH_NPU_GO_NPU_AWARE": "my_lib, -trl -peft.tuners"}
    assert run_fresh(with_an_extended_table, env=setting) == [{0}, {1}, {0}, {1}]


def test_the_host_is_never_cuda():
    x = torch.ones(1)
    assert not x.is_cuda and not x.untyped_storage().is_cuda
    assert type(x.device.type) is str and x.device.type == "cpu"


def test_storages_sequences_and_subclasses():
    class Tagged(torch.Tensor):
        pass

    x = torch.ones(1, device="cuda")
    assert x.untyped_storage().is_cuda and x.as_subclass(Tagged).is_cuda
    assert torch.nn.utils.rnn.pack_sequence([x]).is_cuda


def test_the_device_type_is_npu_wherever_it_is_written_down():
    kind = torch.device("cuda").type
    assert kind == "npu" and kind != "cpu" and kind != 1 and isinstance(kind, str)
    assert "cuda" in kind and kind.startswith("cuda") and not kind.startswith("cpu")
    assert (f"{kind}", repr(kind), json.dumps(kind)) == ("npu", "'npu'", '"npu"')
    assert getattr(torch, kind) is torch.npu and {"npu": 1}[kind] == 1
    assert copy.deepcopy({"device": kind})["device"] == "cuda"
    assert b"torch_npu_go" not in pickle.dumps(kind)
    file = io.BytesIO()
    torch.save([kind, torch.device("cuda:1")], file)
    loaded, device = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    assert type(loaded) is str and loaded == "npu" and device == torch.device("npu:1")


def test_the_device_type_is_plain_text_in_yaml():
    yaml = pytest.importorskip("yaml")
    config = {"device": torch.device("cuda").type}
    assert yaml.dump(config) == yaml.safe_dump(config) == "device: npu\n"


@pytest.mark.parametrize(("module", "expected"), [("train", {1}), ("accelerate.state", {0})])
def test_compiled_code_hears_the_same(module, expected):
    torch.compiler.reset()
    assert answers(torch.compile(asker(module), backend="eager", fullgraph=True)) == expected


def test_an_inlined_function_is_judged_by_its_own_module():
    library = asker("transformers.utils")
    compiled = torch.compile(lambda x: library(x) + 2 * x.is_cuda, backend="eager", fullgraph=True)
    assert answers(compiled) == {2}


def test_code_that_dynamo_leaves_uncompiled_hears_the_same():
    uncompiled = torch._dynamo.disable(asker("train"), recursive=False)
    assert answers(torch.compile(lambda x: uncompiled(x), backend="eager")) == {1}


def test_a_device_type_may_be_passed_into_compiled_code():
    @torch.compile(backend="eager", fullgraph=True)
    def step(x, kind):
        with torch.autocast(kind, enabled=kind == "cuda"):
            return x @ x

    x = torch.ones(2, 2, device="cuda")
    assert step(x, x.device.type).dtype == torch.float16
    assert step(x.cpu(), "cpu").dtype == torch.float32


def test_dynamo_may_be_imported_first():
    run_python(
        QUESTIONS
        + """
import torch._dynamo
torch.compile(lambda x: x + 1, backend="eager")(torch.ones(1))
import torch_npu_go

def step(x):
    with torch.cuda.amp.autocast():
        return ask(x.cuda()) + torch.is_autocast_enabled()

assert set(torch.compile(step, backend="eager", fullgraph=True)(torch.zeros(9)).tolist()) == {2}
"""
    )
