"""What works on CUDA and fails on Ascend. A process keeps its findings, so each test has one."""

import functools
import inspect
import re
import threading
import warnings

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode

import torch_npu_go
from support.processes import run_fresh, run_ranks

STRICT = {"TORCH_NPU_GO_STRICT": "1"}
DEFAULT = {"TORCH_NPU_GO_STRICT": "0"}
CHANNELS_LAST = torch.channels_last


def ones(*shape, dtype=torch.float32):
    return torch.ones(shape, dtype=dtype).to("npu")


def doubles(*shape):
    return ones(*shape, dtype=torch.float64)


def images():
    return torch.ones(2, 4, 5, 3).permute(0, 3, 1, 2).to("npu")


def rotary(*shape):
    table = ones(1, 1, *shape[2:])
    return functools.partial(torch.ops.npu.npu_rotary_mul, ones(*shape), table, table)


def attention(head_size):
    q = ones(1, 2, 2 * head_size)
    return torch.ops.npu.npu_fusion_attention(q, q, q, 2, "BSH")[0]


def outcome(function, *arguments):
    """The text of the error, if there is one, and the warnings."""
    error = None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            function(*arguments)
        except RuntimeError as raised:
            error = str(raised)
    return error, [w for w in caught if w.category is torch_npu_go.AscendWarning]


REFUSED = {
    r"repeat_interleave.*DT_DOUBLE.*\[DT_UINT8,.*DT_BFLOAT16\]": lambda: doubles(
        3
    ).repeat_interleave(2),
    r"repeat_interleave.*DT_COMPLEX64": lambda: ones(2, dtype=torch.cfloat).repeat_interleave(
        ones(2).long()
    ),
    r"aclnnMatmul.*DT_DOUBLE.*\[DT_FLOAT16,DT_FLOAT,DT_BFLOAT16\].*matmul": lambda: (
        doubles(2, 2) @ doubles(2, 2)
    ),
    r"aclnnMatmul.*DT_INT64": lambda: ones(2, 2).long() @ ones(2, 2).long(),
    r"aclnnAddmm.*Tensor mat[12]": lambda: F.linear(doubles(2, 2), doubles(2, 2), doubles(2)),
    r"convolution.*DT_DOUBLE": lambda: F.conv2d(doubles(1, 1, 2, 2), doubles(1, 1, 1, 1)),
    r"layer_norm.*DT_DOUBLE": lambda: F.layer_norm(doubles(2, 2), [2]),
    r"masked_fill.*DT_DOUBLE": lambda: doubles(2).masked_fill(ones(2).bool(), 0),
    r"aclnnMaxDim.*DT_INT32": lambda: ones(2).int().max(0),
    r"index.*DT_COMPLEX64": lambda: ones(2, dtype=torch.cfloat)[ones(1).long()],
    r"cat.*DT_COMPLEX128": lambda: torch.cat([ones(1), ones(1, dtype=torch.cdouble)]),
    r"softmax_backward.*DT_DOUBLE": lambda: doubles(2).requires_grad_().softmax(0)[0].backward(),
    r"only supported contiguous memory": lambda: ones(2, 3, 4, 5).contiguous(
        memory_format=CHANNELS_LAST
    ),
    r"Only contiguous_format or preserve": lambda: torch.nn.Conv2d(3, 3, 2).to(
        "npu", memory_format=CHANNELS_LAST
    ),
    r"Only c10::MemoryFormat::Contiguous": lambda: torch.empty(
        2, 3, 4, 5, device="npu", memory_format=CHANNELS_LAST
    ),
    r"npu_rotary_mul.*below 896, but is 896": lambda: rotary(1, 1, 2, 896)(),
    r"npu_rotary_mul.*BNSD layout": lambda: rotary(8, 32, 16, 128)(),
    r"npu_fusion_attention.*at most 768": lambda: attention(772),
}


def refused_outcomes():
    results = {}
    for pattern, function in REFUSED.items():
        if pattern.startswith("npu_") and torch.__version__ < "2.7":
            continue  # torch 2.0 has no fused operators
        (error, first), (again, second) = outcome(function), outcome(function)
        assert again == error
        results[pattern] = error, [(str(w.message), w.filename) for w in first + second]
    return results


def test_strict_mode_raises_what_a_card_raises():
    for pattern, (error, warned) in run_fresh(refused_outcomes, env=STRICT).items():
        assert re.search(pattern, error or ""), (pattern, error)
        assert not warned


def test_by_default_each_line_computes_and_warns_once():
    for pattern, (error, warned) in run_fresh(refused_outcomes, env=DEFAULT).items():
        assert error is None
        [(message, file)] = warned
        assert re.search(pattern, message), (pattern, message)
        assert file == __file__


def accepted_calls():
    x = doubles(2, 2)
    assert (x + x).cumsum(0).sin().softmax(0).sum().dtype == torch.float64
    assert ones(2).to("npu", torch.float64).dtype == torch.float64
    on_npu = {"dtype": torch.float64, "device": "npu"}
    made = [make(2, **on_npu) for make in (torch.arange, torch.randn, torch.zeros, torch.tensor)]
    assert {tensor.dtype for tensor in made} == {torch.float64}
    torch.testing.assert_close(x, x.clone())
    assert "1.5000" in str(x * 1.5) and "1.+0.j" in str(ones(1, dtype=torch.cfloat))
    doubles(0).repeat_interleave(2)
    ones(2).int().max()
    torch.stack([ones(1, dtype=torch.cdouble)] * 2)
    torch.inverse(torch.eye(2).to("npu"))
    # Strides that came from the CPU are kept, and nothing that follows from them is refused.
    images().contiguous(memory_format=CHANNELS_LAST)
    F.group_norm(F.pad(images(), [1, 1]).clone(), 1)
    torch.empty_like(images(), memory_format=CHANNELS_LAST)
    rotary(1, 999, 1024, 2)()
    attention(768)


def ordinary_training():
    model = torch.nn.Sequential(
        *(torch.nn.Conv2d(3, 4, 2), torch.nn.BatchNorm2d(4), torch.nn.ReLU()),
        *(torch.nn.MaxPool2d(2), torch.nn.Flatten(2), torch.nn.Linear(2, 8)),
        *(torch.nn.TransformerEncoderLayer(8, 2, 8, batch_first=True), torch.nn.Flatten()),
    ).to("npu")
    optimizer = torch.optim.AdamW(model.parameters())
    scaler = torch.amp.GradScaler("npu")
    for _ in range(2):
        with torch.autocast("npu"):
            loss = F.cross_entropy(model(images()), ones(2).long())
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()


@pytest.mark.parametrize("function", [accepted_calls, ordinary_training])
@pytest.mark.parametrize("env", [STRICT, DEFAULT], ids=["strict", "default"])
def test_what_a_card_accepts_draws_nothing(function, env):
    assert run_fresh(outcome, function, env=env) == (None, [])


def casts():
    dtypes = []

    def cast():
        dtypes.append(ones(2).double().dtype)
        dtypes.append(ones(2).long().to(torch.float64).dtype)
        dtypes.append(torch.nn.Linear(1, 1).to("npu").double().weight.dtype)

    return dtypes, [str(w.message) for w in outcome(cast)[1]]


def test_a_cast_to_double():
    dtypes, messages = run_fresh(casts, env=STRICT)
    assert dtypes == [torch.float32] * 3
    assert len(messages) == 1 and "do not support double dtype" in messages[0]

    dtypes, messages = run_fresh(casts, env=DEFAULT)
    assert dtypes == [torch.float64] * 3
    assert len(messages) == 3


def fallback():
    values = []
    error, warned = outcome(lambda: values.extend((ones(1) * 4).lgamma().item() for _ in range(2)))
    return error, values, [str(w.message) for w in warned]


def test_a_fallback_computes_and_warns_in_strict_mode_too():
    error, values, [message] = run_fresh(fallback, env=STRICT)
    assert error is None and values == [torch.tensor(4.0).lgamma().item()] * 2
    assert "'aten::lgamma'" in message and "will fall back to run on the CPU" in message


def test_a_fallback_can_be_forbidden():
    error, _, _ = run_fresh(fallback, env=STRICT | {"TORCH_NPU_FALLBACK_CPU_DISABLE": "1"})
    assert "'aten::lgamma' has no NPU kernel" in error


def on_an_old_chip():
    moved = torch.ones(2).to("npu", torch.bfloat16)  # the host casts
    calls = [
        lambda: ones(2).bfloat16(),
        lambda: torch.ones(2).to("npu", torch.bfloat16, non_blocking=True),
        lambda: moved + moved,
        lambda: ones(2, dtype=torch.cfloat),
        lambda: ones(2).half() * 2,
    ]
    errors = [outcome(call)[0] for call in calls]
    torch.npu.set_compile_mode(jit_compile=False)
    return torch.npu.is_bf16_supported(), errors, outcome(calls[3])[0]


@pytest.mark.parametrize("chip", ["Ascend910A", "Ascend310P3"])
def test_old_chips_lack_bfloat16_and_complex(chip):
    env = STRICT | {"TORCH_NPU_GO_CHIP": chip}
    has_bf16, (*bf16, complex_, half), without_jit = run_fresh(on_an_old_chip, env=env)
    assert not has_bf16
    assert all("DT_BFLOAT16" in error for error in bf16)
    assert "do not support Complex dtype" in complex_
    assert half is None and without_jit is None


def refused_in_place():
    x = doubles(2)
    return outcome(lambda: x.masked_fill_(ones(2).bool(), 7))[0], x.tolist()


def test_a_refused_op_changes_nothing():
    error, values = run_fresh(refused_in_place, env=STRICT)
    assert "DT_DOUBLE" in error and values == [1, 1]


def test_a_call_that_pytorch_refuses_draws_no_warning():
    assert run_fresh(mismatched_shapes, env=DEFAULT) == []


def mismatched_shapes():
    error, warned = outcome(lambda: doubles(2, 3) @ doubles(2, 3))
    assert "cannot be multiplied" in error
    return warned


def next_line():
    return inspect.currentframe().f_back.f_lineno + 1


def lines_warned_at():
    expected = []

    def work():
        loss = doubles(2).requires_grad_().softmax(0)[0]
        expected.append(next_line())
        loss.backward()

    def in_a_thread():
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        expected.append(next_line())
        torch.nn.GELU()(doubles(2))

    return [w.lineno for w in outcome(in_a_thread)[1]], expected


def test_the_warning_names_the_users_line_from_any_thread():
    lines, expected = run_fresh(lines_warned_at, env=DEFAULT)
    assert lines == expected


def warnings_as_errors():
    loss = doubles(2).requires_grad_().softmax(0)[0]
    warnings.simplefilter("error", torch_npu_go.AscendWarning)
    with pytest.raises(torch_npu_go.AscendWarning, match="DT_DOUBLE"):
        loss.backward()
    return (ones(1) + 1).item()


def test_a_warning_can_be_made_an_error():
    assert run_fresh(warnings_as_errors, env=DEFAULT) == 2


def under_a_mode_and_a_compiler():
    seen = []

    class Spy(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            seen.append(op.namespace)
            return op(*args, **(kwargs or {}))

    with Spy():
        spied = outcome(lambda: doubles(2).repeat_interleave(2))[1]
    compiled = torch.compile(lambda x: x.contiguous().tanh(), backend="aot_eager")
    return set(seen), [w.filename for w in spied + outcome(compiled, doubles(2))[1]]


def test_findings_work_under_dispatch_modes_and_torch_compile():
    assert run_fresh(under_a_mode_and_a_compiler, env=DEFAULT) == ({"aten"}, [__file__] * 2)


def collectives(rank):
    total = (ones(2) * (rank + 1)).double()
    dist.all_reduce(total)
    mean = ones(2) * rank
    dist.all_reduce(mean, dist.ReduceOp.AVG)
    gathered = [doubles(1), doubles(1)] if rank == 0 else None
    dist.gather(doubles(1) * rank, gathered)
    assert rank != 0 or [part.item() for part in gathered] == [0, 1]
    calls = [
        lambda: dist.all_reduce(doubles(2)),
        lambda: dist.reduce_scatter_tensor(ones(1).bool(), ones(2).bool()),
        lambda: dist.all_reduce(ones(2).bfloat16(), dist.ReduceOp.PRODUCT),
        lambda: dist.all_reduce(ones(2).bool()),
    ]
    outcomes = [outcome(call) for call in calls]
    dist.barrier()
    return total.cpu(), mean.tolist(), [(e, [str(w.message) for w in ws]) for e, ws in outcomes]


def test_hccl_refuses_in_strict_mode_and_the_group_goes_on():
    for total, mean, outcomes in run_ranks(collectives, 2, env=STRICT):
        assert total.dtype == torch.float32 and total.tolist() == [3, 3] and mean == [0.5, 0.5]
        double, boolean, product, widened = (error for error, _ in outcomes)
        assert "HCCL all_reduce: Unsupported data type at::kDouble" in double
        assert "HCCL reduce_scatter: Unsupported data type" in boolean
        assert "PRODUCT" in product and widened is None


def test_hccl_warns_by_default():
    for total, _, outcomes in run_ranks(collectives, 2, env=DEFAULT):
        assert total.dtype == torch.float64 and total.tolist() == [3, 3]
        assert [(error, len(warned)) for error, warned in outcomes] == [(None, 1)] * 3 + [(None, 0)]


def shuffled(rank):
    return torch.arange(2.0**rank).to("npu").view([2] * rank).permute(*reversed(range(rank)))


def beyond_dtypes():
    calls = {
        "copy": lambda: shuffled(9).reshape(-1),
        "to the host": lambda: shuffled(9).cpu(),
        "clone": lambda: ones(512).view([2] * 9).clone(),
        "to another card": lambda: ones(512).view([2] * 9).to("npu:1").cpu(),
        "rank": lambda: shuffled(9).sum(),
        "match": lambda: ones(2).lerp(ones(2), ones(2).half()),
        "factory": lambda: torch.arange(2, dtype=torch.uint8, device="npu"),
        "empty out": lambda: doubles(2).kthvalue(1),
        "eight": lambda: shuffled(8).reshape(-1),
        "view": lambda: shuffled(10),
        "repeat": lambda: ones(2, 2, 2, 2, 2).repeat(2, 2, 2, 2, 2),
    }
    found = {name: outcome(call)[0] for name, call in calls.items()}
    torch.npu.set_compile_mode(jit_compile=True)
    return found, outcome(calls["copy"])[0]


def test_ranks_matches_and_factories():
    found, compiled = run_fresh(beyond_dtypes, env=STRICT)
    for name in ("copy", "to the host", "clone", "rank"):
        assert "cannot be larger than 8 dimensions" in found.pop(name)
    assert "same dtype" in found.pop("match")
    assert "DT_UINT8" in found.pop("factory")
    assert "DT_DOUBLE" in found.pop("empty out")
    assert found == dict.fromkeys(["eight", "view", "repeat", "to another card"])
    assert compiled is None


def scaled_step(scaler, fused):
    weight = ones(2).requires_grad_()
    scaler.scale(weight.sum()).backward()
    scaler.step(torch.optim.SGD([weight], 0.1, momentum=0.9, fused=fused))


def checks_in_the_code_of_ops():
    packed, shifts = ones(2, 1, dtype=torch.int32), ones(4, dtype=torch.int32)
    refused = {
        "__rshift__ on": lambda: packed >> shifts,
        "__lshift__: call": lambda: packed.bool() << 1,
        "_fft_r2c on": lambda: torch.fft.rfft(doubles(8)),
        "_fft_c2c on": lambda: torch.fft.fft2(ones(2, 2, dtype=torch.complex128)),
        "aclnnSort": lambda: torch.isin(doubles(2), doubles(64)),
        "gamma must be a tensor": lambda: torch.ops.npu.npu_rms_norm(ones(2, 4), None),
        "'grad_scaler'": lambda: scaled_step(torch.npu.amp.GradScaler(), fused=True),
    }
    for words, call in refused.items():
        assert words in str(outcome(call)[0])
    signal = doubles(64).requires_grad_()
    for accepted in (
        lambda: (packed << shifts, packed.expand(2, 4) >> shifts, shifts >> torch.tensor(1)),
        lambda: torch.bitwise_right_shift(packed, shifts),
        lambda: torch.isin(doubles(2), doubles(4)),
        lambda: torch.stft(signal, 16, center=False, return_complex=True).real.sum().backward(),
        lambda: scaled_step(torch.npu.amp.GradScaler(), fused=False),
        lambda: scaled_step(torch.npu.amp.GradScaler(enabled=False), fused=True),
    ):
        assert outcome(accepted) == (None, [])
    with torch.device("npu"):  # a mode stands between the scaler and its cast to float64
        assert outcome(scaled_step, torch.amp.GradScaler("npu"), False) == (None, [])


def test_checks_in_the_code_of_ops():
    run_fresh(checks_in_the_code_of_ops, env=STRICT)
