"""Cards sum 16-bit floats in float32 and round once. Each expected value here is float32's."""

import contextlib

import long_sums
import pytest
import torch
from against_cpu import tensors_in
from long_sum_cases import CASES
from long_sums import error_in_eps, near_one, with_gradients
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from support.processes import run_fresh

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.usefixtures("no_workarounds"),
]
each_16_bit_type = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)

# One rounding is at most 0.5, and a few kernels round twice. A stalled sum gives 10 to 800.
MOST_EPS = 1
IS_TORCH_2_7 = torch.__version__.startswith("2.7.")


def assert_rounded_once(errors, at_least):
    assert {where: error for where, error in errors.items() if not error <= MOST_EPS} == {}
    assert len(errors) >= at_least


def test_a_few_stretched_samples_of_each_opinfo_op():
    assert_rounded_once(run_fresh(long_sums.check_ops, torch.bfloat16, 3, timeout=580), 500)


@pytest.mark.long
@each_16_bit_type
@pytest.mark.parametrize("shard", range(2))
def test_many_stretched_samples_of_each_opinfo_op(dtype, shard):
    assert_rounded_once(run_fresh(long_sums.check_ops, dtype, 30, shard, 2, timeout=580), 250)


def run_case(case, dtype, device, computed_in):
    torch.manual_seed(0)
    leaves = []

    def leaf(*shape):
        with torch.device("cpu"):
            leaves.append(near_one(shape, dtype).to(device, computed_in).requires_grad_())
        return leaves[-1]

    with torch.device(device):
        result = case(leaf)
    return with_gradients(result, leaves, dtype)


def layouts(tensors):
    def strides(t):  # that of a dimension of size 1 means nothing
        return [stride for size, stride in zip(t.shape, t.stride(), strict=True) if size != 1]

    return [(t.dtype, t.shape, t.is_sparse or strides(t)) for t in tensors]


@each_16_bit_type
@pytest.mark.parametrize("name", CASES)
def test_long_sums_and_their_gradients(name, dtype):
    if IS_TORCH_2_7 and name == "weight_norm-long-rows":
        pytest.skip("torch 2.7 composes it of 16-bit ops, on a card too")
    got = run_case(CASES[name], dtype, "npu", dtype)
    exact = run_case(CASES[name], dtype, "cpu", torch.float32)
    errors = [error_in_eps(*pair, dtype) for pair in zip(got, exact, strict=True)]
    assert_rounded_once(dict(enumerate(errors)), at_least=1)
    if IS_TORCH_2_7 and name.startswith("group_norm-channels_last"):
        return  # its derivative keeps that format for the CPU alone
    try:
        as_it_would_be = run_case(CASES[name], dtype, "cpu", dtype)
    except RuntimeError:
        return  # the CPU has no such kernel in 16 bits
    assert layouts(got) == layouts(as_it_would_be)


class EachKernelWithOut(TorchDispatchMode):
    """Repeats each kernel in its out= form."""

    def __init__(self):
        super().__init__()
        self.agrees = {}

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if op._schema.is_mutable or op.is_view:
            return op(*args, **kwargs)
        copies = tree_map_only(torch.Tensor, torch.clone, args)
        result = op(*args, **kwargs)
        results = tensors_in(result)
        if not any(t.is_sparse for t in tensors_in((args, result))):
            for form, names in out_forms(op):
                outs = [torch.empty_like(tensor) for tensor in results]
                form(*copies, **kwargs, **dict(zip(names, outs, strict=True)))
                self.agrees[str(form)] = self.agrees.get(str(form), True) and all(
                    error_in_eps(out, tensor, torch.bfloat16) <= MOST_EPS
                    for out, tensor in zip(outs, results, strict=True)
                    if tensor.is_floating_point()
                )
        return result


def out_forms(op):
    def inputs(form):
        return [(a.name, str(a.type)) for a in form._schema.arguments if not a.is_out]

    for form in (getattr(op.overloadpacket, name) for name in op.overloadpacket.overloads()):
        names = [argument.name for argument in form._schema.arguments if argument.is_out]
        # The other out= forms call the functional one.
        with contextlib.suppress(RuntimeError):
            if names and inputs(form) == inputs(op) and form.has_kernel_for_dispatch_key("CPU"):
                yield form, names


def test_out_forms_sum_as_the_functional_ones_do():
    with EachKernelWithOut() as kernels:
        for case in CASES.values():
            run_case(case, torch.bfloat16, "npu", torch.bfloat16)
    del kernels.agrees["aten.binary_cross_entropy.out"]  # wrong on the CPU in float32 too
    assert [form for form, agrees in kernels.agrees.items() if not agrees] == []
    assert len(kernels.agrees) > 50


def test_a_llama_has_the_gradients_of_float32():
    transformers = pytest.importorskip("transformers", reason="the model is transformers' own")
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=8,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
    )
    narrow, wide = (transformers.LlamaForCausalLM(config) for _ in range(2))
    for parameter in narrow.parameters():  # the rotary frequencies stay float32, as when loaded
        parameter.data = parameter.data.bfloat16()
    wide.load_state_dict(narrow.state_dict())
    tokens = torch.multinomial(1 / torch.arange(1.0, 9), 4096, replacement=True).view(16, 256)
    wide(tokens, labels=tokens).loss.backward()
    narrow.to("npu")(tokens.to("npu"), labels=tokens.to("npu")).loss.backward()
    errors = {
        name: ((got.grad.cpu() - exact.grad).norm() / exact.grad.norm()).item()
        for (name, got), exact in zip(narrow.named_parameters(), wide.parameters(), strict=True)
    }
    assert {name: error for name, error in errors.items() if not error < 0.02} == {}
