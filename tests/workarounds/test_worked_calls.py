"""The workarounds as a script meets them."""

import contextlib
import itertools
import json
import random
import sys
import warnings

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import torch_npu_go
from support.fresh import fresh
from support.processes import run_command, run_fresh
from torch_npu_go import AscendWarning, patches

ON = {"TORCH_NPU_GO_STRICT": "1", "TORCH_NPU_GO_WORKAROUNDS": "1"}
LAST = torch.channels_last


@contextlib.contextmanager
def bare_card():
    patches.revert("workarounds")
    yield
    patches.apply("workarounds")


def result_and_gradient(function, *inputs):
    inputs = [t.clone().requires_grad_(t.is_floating_point() or t.is_complex()) for t in inputs]
    result = function(*inputs)
    weights = torch.linspace(0, 1, result.numel()).view(result.shape).to(result.dtype)
    leaves = [t for t in inputs if t.requires_grad]
    return result.detach(), *torch.autograd.grad(result, leaves, weights.to(result.device))


def check(calls, **slack):
    """Each call gives the CPU's values, and a bare card refuses it and offers the workaround."""
    warnings.simplefilter("ignore", AscendWarning)
    for function, *inputs in calls:
        got = result_and_gradient(function, *(t.cuda() for t in inputs))
        assert_close(got, result_and_gradient(function, *inputs), check_device=False, **slack)
    with bare_card():
        for function, *inputs in calls:
            with pytest.raises(RuntimeError, match="run with --workarounds"):
                result_and_gradient(function, *(t.cuda() for t in inputs))


def watched_ops():
    names = torch._C._dispatch_get_registrations_for_dispatch_key("BackendSelect")
    return {name.removeprefix("aten::").partition(".")[0] for name in names}


@fresh(**ON)
def test_channels_last_gives_cudas_strides():
    warnings.simplefilter("ignore", AscendWarning)
    for form, shape in (
        (LAST, (2, 3, 4, 5)),
        (LAST, (2, 1, 4, 1)),
        (torch.channels_last_3d, [2] * 5),
    ):
        x = torch.rand(shape)
        asked = {"memory_format": form}
        for call in (
            lambda x, on: x.to(**on),
            lambda x, on: x.to(x.device, torch.float16, **on),
            lambda x, on: x.half(**on),
            lambda x, on: x.int(**on),
            lambda x, on: x.bool(**on),
            lambda x, on: x.cpu(**on),
            lambda x, on: x.to("cpu", non_blocking=True, **on),
            lambda x, on: x.to("cpu", torch.float16, True, True, **on),
            lambda x, on: x.contiguous(**on),
            lambda x, on: x.clone(**on),
            lambda x, on: torch.full_like(x, 2, **on),
            lambda x, on: torch.zeros_like(x, requires_grad=True, **on),
            lambda x, on: torch.empty(x.shape, device=x.device, **on).zero_(),
        ):
            got, expected = call(x.cuda(), asked), call(x, asked)
            assert_close(got, expected, check_device=False)
            assert got.is_contiguous(**asked) and got.is_leaf
            assert got.requires_grad == expected.requires_grad
        for moved in x.cuda(**asked), x.to("cuda", **asked), x.to(0, **asked):
            assert moved.is_cuda and moved.is_contiguous(**asked) and moved.to(**asked) is moved
        with torch.device("cuda"):
            assert torch.empty(shape, **asked).is_contiguous(**asked)
    with pytest.raises(RuntimeError, match="required rank 4 tensor"):
        torch.ones(2, 2).cuda().contiguous(memory_format=LAST)


@fresh(**ON)
def test_a_model_trains_with_channels_last_also_when_compiled():
    def network(x):
        torch.manual_seed(0)
        layers = torch.nn.Conv2d(3, 4, 2), torch.nn.BatchNorm2d(4), torch.nn.MaxPool2d(2)
        model = torch.nn.Sequential(*layers).to(x.device, memory_format=LAST)
        assert model[0].weight.is_contiguous(memory_format=LAST)
        return model(x.contiguous(memory_format=LAST))

    def needs_the_strides(x):
        return x.contiguous(memory_format=LAST).permute(0, 2, 3, 1).view(-1).sin()

    compiled = torch.compile(needs_the_strides, backend="aot_eager", fullgraph=True, dynamic=True)
    x = torch.rand(2, 3, 5, 5)
    check([(network, x), (needs_the_strides, x)])
    got = result_and_gradient(compiled, x.cuda())
    assert_close(got, result_and_gradient(needs_the_strides, x), check_device=False)


@fresh(**ON)
def test_attention_that_a_card_refuses():
    attend = F.scaled_dot_product_attention
    q, mask = torch.rand(2, 2, 4, 8), torch.randn(4, 4)
    padding = torch.zeros(4, 4).index_fill(1, torch.tensor([3]), -1e30)
    seen = torch.tensor([True, True, False, True])
    calls = [
        (lambda q, mask: attend(q, q, q, mask), q.half(), mask),
        (lambda q: attend(q, q, q, attn_mask=padding.to(q.device), scale=2), q.bfloat16()),
        (lambda q: attend(q, q[:1], q[:1], is_causal=True), q),
        (lambda q: attend(q, q, torch.cat([q, q], -1), seen.expand(4, 4).to(q.device)), q),
    ]
    check(calls, atol=0.02, rtol=0.02)
    both = attend(q.cuda(), q.cuda(), q.cuda(), seen.expand(4, 4).cuda(), is_causal=True)
    assert_close(both.cpu(), attend(q, q, q, seen.expand(4, 4).tril()))
    compiled = torch.compile(calls[0][0], backend="aot_eager", fullgraph=True)
    expected = attend(q, q, q, mask).half()
    assert_close(compiled(q.half().cuda(), mask.cuda()).cpu(), expected, atol=0.01, rtol=0.01)


@fresh(**ON)
def test_float64_and_complex_ops_between_and_inside_graphs():
    def rotary(x, table, positions):
        turned = torch.view_as_complex(x.tanh().view(-1, 2)) * table[positions]
        torch._dynamo.graph_break()
        return torch.view_as_real(turned) @ x.view(-1, 2).T

    inputs = torch.rand(6).double(), torch.randn(5, dtype=torch.cdouble), torch.tensor([4, 0, 4])
    check([(rotary, *inputs)], atol=1e-13, rtol=0)
    compiled = torch.compile(rotary, backend="aot_eager")
    got = result_and_gradient(compiled, *(t.cuda() for t in inputs))
    assert_close(got, result_and_gradient(rotary, *inputs), check_device=False, atol=1e-13, rtol=0)
    with torch.inference_mode():
        assert_close(inputs[0].cuda().tanh_().cpu(), inputs[0].tanh())


@fresh(**ON)
def test_copies_and_ops_in_many_dimensions():
    chooser, calls = random.Random(5), []
    for _ in range(12):
        rank = chooser.randint(9, 11)
        order = chooser.sample(range(rank), rank)
        x = torch.rand([2, 2] + [chooser.randint(1, 3) for _ in range(rank - 2)])
        calls.append((lambda x, order=order: x.permute(order).reshape(-1), x))
    x = torch.rand([2] * 9)
    calls.append((lambda x: (x * x[0].transpose(0, 7) + 1).relu_(), x))
    calls.append((lambda x: x.sum(4), x))
    for other in [2] * 7, [2, 1, 2, 3], [2, 3], [2]:
        calls.append((torch.matmul, torch.rand([2] * 7), torch.rand(other)))
    check(calls)
    strided = x.permute(*range(9)[::-1])
    assert_close(x.cuda().permute(*range(9)[::-1])[..., 0:1].cpu(), strided[..., 0:1])


@fresh(**ON)
def test_copies_of_complex32():
    warnings.simplefilter("ignore")
    views = (lambda t: t, torch.conj, lambda t: t.mT, lambda t: t.mH)
    places = ("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda"), ("cuda:1", "cuda:0")
    shapes = ([3, 3], [3, 3]), ([2, 3, 3], [1, 1]), ([2] * 9, [2] * 9)
    for (to, of), (here, there), into, out_of in itertools.product(shapes, places, views, views):
        source = torch.randn(of, dtype=torch.complex64).chalf()
        target = torch.zeros(to, dtype=torch.complex32).to(here)
        into(target).copy_(out_of(source.to(there)))
        expected = torch.zeros(to, dtype=torch.complex64)
        into(expected).copy_(out_of(source.cfloat()))
        assert torch.equal(target.cpu().cfloat(), expected), (to, here, there, into, out_of)
    # The gradient of a product copies the other factor's conjugate.
    x, y = (torch.randn(3, dtype=torch.complex64).chalf() for _ in range(2))
    leaf = x.cuda().requires_grad_()
    (leaf * y.cuda()).backward(torch.ones(3, dtype=torch.complex32).cuda())
    assert torch.equal(leaf.grad.cpu().cfloat(), y.cfloat().conj())


@fresh(**ON)
def test_the_op_by_which_a_card_differentiates_matmul():
    warnings.simplefilter("ignore", AscendWarning)
    shapes = [3], [3, 3], [2, 3, 3], [4, 1, 3, 3], [2, 1, 1, 1, 2, 3, 3]
    for pair in itertools.product(shapes, shapes):
        for dtype in torch.cdouble, torch.float32 if shapes[-1] in pair else torch.float64:
            factors = [torch.rand(shape, dtype=dtype, requires_grad=True) for shape in pair]
            grad = torch.rand_like(product := torch.matmul(*factors))
            on_card = [t.detach().cuda() for t in (grad, *factors)]
            got = torch.ops.aten.matmul_backward(*on_card, [True, True])
            assert_close(got, torch.autograd.grad(product, factors, grad), check_device=False)


@fresh(**ON)
def test_random_ops_follow_the_cards_seed_alone():
    warnings.simplefilter("ignore", AscendWarning)
    x, state = torch.ones(64, dtype=torch.complex64).cuda(), torch.get_rng_state()

    def draw(seed):
        torch.cuda.manual_seed(seed)
        return [x.clone().uniform_().cpu() for _ in range(2)]

    first = draw(1)
    assert_close(draw(1), first)
    assert not torch.equal(*first) and not torch.equal(draw(2)[0], first[0])
    assert torch.equal(torch.get_rng_state(), state)
    with bare_card(), pytest.raises(RuntimeError, match="run with --workarounds"):
        draw(1)


@fresh(**ON)
def test_what_cuda_refuses_is_still_refused_and_draws_no_warning():
    warnings.simplefilter("error", AscendWarning)
    square = torch.ones(2, 2, dtype=torch.float64)
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        square.cuda() @ torch.ones(3, 3, dtype=torch.float64).cuda()
    with pytest.raises(RuntimeError, match=r"same device|DT_DOUBLE"):
        square.cuda() @ square
    with pytest.raises(RuntimeError, match=r"can't be cast|DT_INT16"):
        torch.ones(2, dtype=torch.int16).cuda().exp_()


@fresh(**ON)
def test_an_op_is_watched_only_once_the_card_has_a_tensor_that_it_could_refuse():
    warnings.simplefilter("error", AscendWarning)
    cpu = [torch.rand([2] * 9, dtype=torch.float64), torch.rand(3).half(), torch.arange(3)]

    def on_cpu():
        ints = cpu[2] & 1, cpu[2] / 3, cpu[2] % 2.5, torch.where(cpu[2] > 0, 0.1, 2)
        return cpu[0].tanh() * 0.1, cpu[1] * 0.1, cpu[1][0] * 0.1, cpu[1].xlogy(0.3), *ints

    before = on_cpu()
    assert not torch.cuda.is_initialized()
    model = torch.nn.TransformerEncoderLayer(8, 2, 8).cuda()
    embedding = torch.nn.Embedding(4, 8).cuda()
    tokens = torch.ones(2, 2, dtype=torch.int64).cuda()
    with torch.autocast("cuda", torch.bfloat16):
        (model(embedding(tokens)) * (tokens > 0).int().unsqueeze(-1)).sum().backward()
    on_cpu()
    frequent = {"add", "mul", "addmm", "mm", "bmm", "copy_", "native_layer_norm", "sum", "tanh"}
    assert watched_ops() & {*frequent, "embedding", "index_select", "gather"} == set()
    torch.polar(tokens.float(), tokens.float())
    assert "index" in watched_ops() and "add" not in watched_ops()
    tokens.view(4, *[1] * 6)
    assert "matmul" in watched_ops() and "add" not in watched_ops()
    torch.empty(1, dtype=torch.float64, device="cuda").view([1] * 9)
    assert {"tanh", "mm", "add", "copy_"} <= watched_ops()
    assert_close(on_cpu(), before, atol=0, rtol=0)
    patches.revert("workarounds")
    assert watched_ops() & frequent == set()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.bool, torch.uint8])
def test_pytorch_itself_refuses_the_selectors_that_start_no_watch(dtype):
    x, picks = torch.ones(2, 2), torch.zeros(2, dtype=dtype)
    mask = picks if dtype.is_floating_point else picks.long()
    target = picks.bool() if dtype is torch.uint8 else picks
    for call in (
        lambda: F.embedding(picks, x),
        lambda: F.nll_loss(x, target),
        lambda: x.gather(0, picks[None]),
        lambda: x.index_select(0, picks),
        lambda: x.index_add(0, picks, x),
        lambda: x.index_copy(0, picks, x),
        lambda: x.index_fill(0, picks, 0),
        lambda: x.scatter(0, picks[None], x),
        lambda: x.scatter_add(0, picks[None], x),
        lambda: x.put(picks, x[0]),
        lambda: x.take(picks),
        lambda: x.masked_fill(mask, 0),
        lambda: x.masked_select(mask),
        lambda: x.masked_scatter(mask, x),
    ):
        with pytest.raises((RuntimeError, IndexError)):
            call()


def scaled_steps(device, dtype, unscales):
    weight = torch.linspace(1, 2, 4).to(device, dtype).requires_grad_()
    # A large epsilon makes the step depend on the gradient's size, and so on the scale.
    optimizer = torch.optim.AdamW([weight], 0.1, eps=0.01, fused=True)
    scaler, states = torch.amp.GradScaler(device), []
    for slope in (0.01, torch.inf, -0.02, 0.03):
        optimizer.zero_grad()
        scaler.scale((weight.float() * slope).sum()).backward()
        if unscales:
            scaler.unscale_(optimizer)
        scaler.step(optimizer)
        scaler.update()
        state = weight, weight.grad, *optimizer.state[weight].values()
        states.append([t.detach().cpu().clone() for t in state])
    return states


@fresh(**ON)
def test_fused_adamw_under_a_scaler_steps_as_on_the_cpu():
    for case in (
        *itertools.product([torch.float32, torch.float64], [False, True]),
        (torch.float16, False),
    ):
        way = "on the CPU" if case[0] is torch.float64 else "unscaled first"
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", AscendWarning)
            assert_close(scaled_steps("cuda", *case), scaled_steps("cpu", *case))
        with bare_card(), pytest.raises(RuntimeError, match=f"run with --workarounds.*{way}"):
            scaled_steps("cuda", *case)


@fresh(TORCH_NPU_GO_STRICT="0")
def test_a_captured_step_under_a_scaler_is_reported_and_not_worked_around():
    weight = torch.ones(2, device="cuda", requires_grad=True)
    optimizer = torch.optim.AdamW([weight], fused=True, capturable=True)
    scaler = torch.amp.GradScaler("cuda")
    scaler.scale(weight.sum()).backward()
    with pytest.warns(AscendWarning, match="needs a workaround"):
        scaler.step(optimizer)
    scaler.update()
    with pytest.warns(AscendWarning, match="can corrupt"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        scaler.step(optimizer)


@fresh(**ON)
def test_torchs_functions_stay_the_same_objects():
    def identities():
        functions = torch.empty, torch.zeros_like, torch.Tensor.to, F.scaled_dot_product_attention
        return [(id(function), hash(function)) for function in functions]

    with_workarounds = identities()
    with bare_card():
        assert identities() == with_workarounds


def warnings_of_a_loop():
    x = torch.ones(2, dtype=torch.float64).cuda()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            for _ in range(3):
                x.tanh()
                repr(x * 1e-9)
                x.tanh().tanh()
        except RuntimeError as error:
            return str(error)
    assert {(w.category, w.filename) for w in caught} == {(AscendWarning, __file__)}
    return [str(w.message) for w in caught]


@pytest.mark.parametrize("strict", "01")
def test_each_line_warns_once_and_says_whether_to_act(strict):
    first, second = run_fresh(warnings_of_a_loop, env=ON | {"TORCH_NPU_GO_STRICT": strict})
    assert first == second and first.startswith("On Ascend this needs a workaround: tanh")
    assert "on the CPU" in first and "You need do nothing" in first


def test_strict_mode_that_a_script_chooses_after_the_import_is_a_bare_card():
    assert "run with --workarounds" in run_fresh(
        warnings_of_a_loop, env={"TORCH_NPU_GO_STRICT": "1"}
    )


SCRIPT = "import torch; torch.ones(2, dtype=torch.float64, device='npu').tanh()"


@pytest.mark.parametrize(
    ("flags", "status", "effect"),
    [
        (["--strict", "--workarounds", "--no-cuda"], 0, "worked_around"),
        (["--no-workarounds"], 0, "fails"),
        pytest.param([], 0, "worked_around", marks=pytest.mark.long),
        pytest.param(["--strict"], 1, "fails", marks=pytest.mark.long),
        pytest.param(["--no-cuda"], 0, "fails", marks=pytest.mark.long),
    ],
)
def test_the_flags_and_the_report(flags, status, effect, tmp_path):
    run = [sys.executable, "-m", "_torch_npu_go.cli", "run", "--report", tmp_path / "r.json"]
    done = run_command([*run, *flags, "--", sys.executable, "-c", SCRIPT], check=False)
    assert done.returncode == status, done.stderr
    [finding] = json.loads((tmp_path / "r.json").read_text())["findings"]
    assert (finding["effect"], finding["workaround"]) == (effect, "cpu")


def test_status_lists_the_group():
    rows = [row for row in torch_npu_go.patches.status() if row["group"] == "workarounds"]
    assert rows and {row["state"] for row in rows} <= {"applied", "pending"}


@fresh(**ON)
def test_a_number_beside_float8_is_not_promoted():
    warnings.simplefilter("ignore", AscendWarning)
    x = torch.tensor([1, 0.5]).to(torch.float8_e4m3fn)
    assert (x == 1).tolist() == (x.cuda() == 1).tolist() == [True, False]
    assert (x.cuda() != 0.5).tolist() == [True, False]
