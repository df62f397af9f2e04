"""Where a card computes, and gives other values or strides than CUDA, or takes a slow path."""

import math
import random
import warnings

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F

import torch_npu_go
from support import strides
from support.processes import run_fresh, run_ranks

# isort: split
import torch_npu

STRICT = {"TORCH_NPU_GO_STRICT": "1"}
DEFAULT = {"TORCH_NPU_GO_STRICT": "0"}
NZ, ND = 29, 2


def warned(function):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function()
    return "\n".join(str(w.message) for w in caught if w.category is torch_npu_go.AscendWarning)


def gelu_and_its_slope(compatible):
    if compatible:
        torch.npu.use_compatible_impl(True)
    warnings.simplefilter("error", torch_npu_go.AscendWarning)
    x = torch.tensor([-2.7], device="npu", requires_grad=True)
    y = F.gelu(x)
    y.backward()
    return y.item(), x.grad.item()


def by_erf(x):
    return x * (1 + math.erf(x / math.sqrt(2))) / 2


def by_tanh(x):
    return x * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


@pytest.mark.parametrize(
    ("env", "compatible", "form"),
    [
        (STRICT, False, by_tanh),
        (STRICT, True, by_erf),
        ({**STRICT, "TORCH_NPU_USE_COMPATIBLE_IMPL": "1"}, False, by_erf),
        ({**STRICT, "TORCH_NPU_GO_CHIP": "950"}, False, by_erf),
        (DEFAULT, False, by_erf),
    ],
)
def test_gelu_has_the_form_of_the_card_in_strict_mode(env, compatible, form):
    slope = (form(-2.7 + 1e-6) - form(-2.7 - 1e-6)) / 2e-6
    got = run_fresh(gelu_and_its_slope, compatible, env=env)
    assert got == pytest.approx((form(-2.7), slope), abs=2e-6)


def step_after_an_overflow():
    weight = torch.ones(2, device="npu", requires_grad=True)
    optimizer, scaler = torch.optim.AdamW([weight], fused=True), torch.amp.GradScaler("npu")
    scaler.scale((weight * math.inf).sum()).backward()
    try:
        told = warned(lambda: scaler.step(optimizer))
    except RuntimeError as error:
        told = str(error)
    return told, weight.tolist()


@pytest.mark.parametrize(
    ("env", "words"),
    [
        (STRICT, "Raised because TORCH_NPU_GO_STRICT"),
        ({**DEFAULT, "TORCH_NPU_GO_WORKAROUNDS": "0"}, "can corrupt results"),
    ],
)
def test_fused_adamw_under_a_scaler_would_ruin_the_weights(env, words):
    told, weights = run_fresh(step_after_an_overflow, env=env)
    assert "ignores grad_scale and found_inf" in told and "run with --workarounds" in told
    assert words in told and weights == [1, 1]


def pool_with_and_without_indices():
    x = torch.rand(1, 1, 4, 4, device="npu")
    assert not warned(lambda: torch.nn.MaxPool2d(2)(x))
    assert not warned(lambda: torch.ops.aten.max_pool2d_with_indices(x, [2, 2]))  # as if compiled
    assert "bit mask" in warned(lambda: torch.nn.MaxPool2d(2, return_indices=True)(x))
    assert "bit mask" in warned(lambda: F.max_pool1d(x[0], 2, return_indices=True))


def test_only_a_caller_who_asks_for_max_pools_indices_hears_of_them():
    run_fresh(pool_with_and_without_indices, env=DEFAULT)


def view_of_a_result(x):
    return (x.t() * 2).t().view(-1)


def results_in_strict_mode():
    assert strides.contiguous_results("npu") == strides.ON_A_CARD
    x = torch.arange(6.0).view(2, 3)
    with pytest.raises(RuntimeError, match="view size is not compatible"):
        view_of_a_result(x.npu())
    target = torch.empty(2, 3, device="npu").t()
    assert torch.add(x.npu().t(), 1, out=target).stride() == (1, 3)

    draw = random.Random(0)
    for _ in range(40):
        shape = [draw.randint(1, 4) for _ in range(draw.randint(2, 5))]
        leaf = torch.rand(shape).permute(draw.sample(range(len(shape)), len(shape)))
        outcomes = []
        for each in (leaf.npu().requires_grad_(), leaf.requires_grad_()):
            result = (each.exp() * each).flip(0).sort(-1)[0].abs()
            outcomes.append((result, *torch.autograd.grad(result.square().sum(), each)))
        assert outcomes[0][0].is_contiguous()
        torch.testing.assert_close(*outcomes, check_device=False)


def test_strict_mode_gives_results_the_strides_of_a_card():
    run_fresh(results_in_strict_mode, env=STRICT)


def strides_by_default():
    return strides.contiguous_results("npu")


def test_default_mode_keeps_the_strides_of_pytorch():
    assert run_fresh(strides_by_default, env=DEFAULT) == strides.contiguous_results("cpu")


def compiled_view():
    x = torch.arange(6.0, device="npu").view(2, 3).requires_grad_()
    y = torch.compile(view_of_a_result)(x)
    y.sum().backward()
    return y.tolist(), x.grad.unique().tolist(), (x.t() * 2).is_contiguous()


def test_a_compiled_graph_keeps_the_strides_that_it_traced():
    assert run_fresh(compiled_view, env=STRICT) == ([0, 2, 4, 6, 8, 10], [2], True)


def memory_of_a_strided_op():
    x = torch.rand(512, 256, device="npu").t()
    peaks = []
    for operand in (x, x, x.t()):
        torch.npu.reset_peak_memory_stats()
        operand.exp()
        peaks.append(torch.npu.max_memory_allocated())
    return peaks


def test_a_result_that_is_laid_out_anew_is_charged_once():
    assert len(set(run_fresh(memory_of_a_strided_op, env=STRICT))) == 1


def slow_paths(is_forbidden):
    library = torch.library.Library("boxes", "DEF")
    for name in ("grow", "shrink"):
        library.impl(library.define(f"{name}(Tensor x) -> Tensor"), lambda x: x + 1, "CPU")
    library.impl("shrink", lambda x: x - 1, "PrivateUse1")
    x, index = torch.ones(4, device="npu"), torch.zeros(4, dtype=torch.int64, device="npu")
    assert not warned(lambda: (torch.ops.boxes.shrink(x), x.argsort(), index.cumsum(0)))
    assert "AI CPU" in warned(index.argsort)
    assert "runs on the CPU" in warned(lambda: x.scatter_reduce(0, index, x, "amax"))
    if is_forbidden:
        with pytest.raises(RuntimeError, match=r"boxes::grow.*forbids"):
            torch.ops.boxes.grow(x)
    else:
        assert "'boxes::grow' is not currently" in warned(lambda: torch.ops.boxes.grow(x))


@pytest.mark.parametrize("is_forbidden", [False, True])
def test_slow_paths_warn_and_only_the_dispatchers_can_be_forbidden(is_forbidden):
    env = {**STRICT, "TORCH_NPU_FALLBACK_CPU_DISABLE": str(int(is_forbidden))}
    run_fresh(slow_paths, is_forbidden, env=env)


def refused_then_computed():
    x = torch.rand(1, 1, 8, 8)
    results = []
    warning = warned(lambda: results.append(F.max_pool2d(x.npu(), 2, dilation=2).cpu()))
    assert "On Ascend this fails" in warning
    assert results[0].equal(F.max_pool2d(x, 2, dilation=2))


def test_default_mode_computes_what_a_card_refuses():
    run_fresh(refused_then_computed, env=DEFAULT)


def tiled_weight_on_a_950(path):
    plain = torch.rand(32, 16)
    weight = torch_npu.npu_format_cast(plain.npu(), NZ)
    x = torch.rand(2, 4, 16)
    torch.testing.assert_close(F.linear(x.npu(), weight).cpu(), F.linear(x, plain))
    for refused in (weight.exp, weight.clone, weight.half, weight[1:].sum):
        with pytest.raises(RuntimeError, match="internal format"):
            refused()
    torch.save(weight, path)
    assert torch.load(path).cpu().equal(plain)
    assert torch_npu.npu_format_cast(weight, ND).neg().cpu().equal(-plain)
    assert torch_npu.get_npu_format(weight) == NZ
    assert torch_npu.get_npu_format(torch_npu.npu_format_cast(plain[0].npu(), NZ)) == ND
    del weight, refused
    assert all(torch_npu.get_npu_format(plain.npu()) == ND for _ in range(100))


def test_a_950_only_multiplies_by_a_tiled_tensor_or_reads_it_back(tmp_path):
    run_fresh(tiled_weight_on_a_950, tmp_path / "w.pt", env={**STRICT, "TORCH_NPU_GO_CHIP": "950"})


def training_a_tiled_weight():
    torch.npu.config.allow_internal_format = True
    plain, tiled = (torch.ones(32, 16).npu().requires_grad_() for _ in range(2))
    plain.grad, tiled.grad = plain.detach() * 2, torch_npu.npu_format_cast(tiled.detach() * 2, NZ)
    with pytest.raises(RuntimeError, match=r"_foreach_norm.*internal format"):
        torch.nn.utils.clip_grad_norm_(tiled, 1.0, foreach=True)
    torch.nn.utils.clip_grad_norm_(tiled, 1.0, foreach=False)
    torch.nn.utils.clip_grad_norm_(plain, 1.0, foreach=True)
    torch.optim.AdamW([tiled], foreach=False).step()
    torch.optim.AdamW([plain], foreach=True).step()
    torch.testing.assert_close(plain.cpu(), tiled.cpu())


def test_foreach_ops_refuse_a_tiled_tensor():
    run_fresh(training_a_tiled_weight, env=STRICT)


def share_one_expert(rank):
    torch.npu.config.allow_internal_format = True
    plain = torch.full((2, 16, 16), float(rank), device="npu")
    experts = torch_npu.npu_format_cast(plain, NZ)
    with pytest.raises(RuntimeError, match="storage_offset must be 0"):
        dist.recv(experts[1], 0) if rank else dist.send(experts[1], 1)
    assert "overwrites the whole" in warned(lambda: dist.broadcast(experts[0], 1))
    assert not warned(lambda: (dist.all_reduce(plain[1]), dist.broadcast(experts, 1)))
    return experts.cpu().unique().tolist()


def test_hccl_takes_a_tiled_tensor_only_whole():
    assert run_ranks(share_one_expert, 2, env=STRICT) == [[1], [1]]
