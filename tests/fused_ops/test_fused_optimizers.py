import copy

import pytest
import torch

import torch_npu
from support.fused import FLOATS, assert_near, exact, randn


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("amsgrad", "maximize"), [(False, False), (True, True)])
def test_apply_adam_w_equals_adamw(dtype, amsgrad, maximize):
    var = randn(3, 4, dtype=dtype)
    m, v, largest = (torch.zeros_like(var) for _ in range(3))
    reference = exact(var)
    optimizer = torch.optim.AdamW(
        [reference], 0.1, (0.8, 0.5), 1e-3, 0.2, amsgrad, maximize=maximize
    )
    for step in range(4):
        grad = randn(3, 4, dtype=dtype)
        settings = 0.8**step, 0.5**step, 0.1, 0.2, 0.8, 0.5, 1e-3
        returned = torch_npu.npu_apply_adam_w(
            *settings, grad, largest, amsgrad, maximize, out=(var, m, v)
        )
        reference.grad = exact(grad)
        optimizer.step()
    assert [t.data_ptr() for t in returned] == [t.data_ptr() for t in (var, m, v)]
    assert_near(var, reference)
    assert_near(m, optimizer.state[reference]["exp_avg"])


@pytest.mark.parametrize("nesterov", [False, True])
def test_apply_adam_follows_its_formula(nesterov):
    state, grad = (randn(5), randn(5), randn(5).abs()), randn(5)
    var, m, v, g = exact((*state, grad))
    torch_npu.npu_apply_adam(0.81, 0.25, 0.1, 0.9, 0.5, 1e-3, grad, False, nesterov, out=state)
    m, v = 0.9 * m + 0.1 * g, 0.5 * v + 0.5 * g * g
    direction = 0.9 * m + 0.1 * g if nesterov else m
    var = var - 0.1 * 0.75**0.5 / 0.19 * direction / (v.sqrt() + 1e-3)
    for found, expected in zip(state, (var, m, v), strict=True):
        assert_near(found, expected)


def test_a_compiled_step_still_updates_in_place():
    def step(grad, *state):
        torch_npu.npu_apply_adam_w(1, 1, 0.1, 0, 0.9, 0.99, 0, grad, None, False, False, out=state)

    grad, (var, m, v) = randn(4), (torch.zeros(4, device="npu") for _ in range(3))
    torch.compile(step, backend="aot_eager", fullgraph=True)(grad, var, m, v)
    assert_near(var, -0.1 * exact(grad).sign())


def test_autograd_notices_a_step():
    var, m, v = randn(4, grad=True), randn(4), randn(4).abs()
    loss = var.square().sum()
    torch_npu.npu_apply_adam(0.9, 0.9, 0.1, 0.9, 0.9, 0, randn(4), False, False, out=(var, m, v))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_bad_steps_are_refused_and_change_nothing():
    settings, state = (1, 1, 0.1, 0, 0.9, 0.99, 0), [randn(4) for _ in range(3)]
    before = exact(state)
    with pytest.raises(RuntimeError, match=r"pass out=\(var, m, v\)"):
        torch_npu.npu_apply_adam_w(*settings, randn(4), None, False, False)
    with pytest.raises(RuntimeError, match="amsgrad needs max_grad_norm"):
        torch_npu.npu_apply_adam_w(*settings, randn(4), None, True, False, out=state)
    with pytest.raises(RuntimeError, match="grad must have shape"):
        torch_npu.npu_apply_adam_w(*settings, randn(1), None, False, False, out=state)
    with pytest.raises(RuntimeError, match="must be below 1"):
        torch_npu.npu_apply_adam(1, 1, 0.1, 0.9, 0.99, 0, randn(4), False, False, out=state)
    torch.testing.assert_close(exact(state), before, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.1, "nesterov": True}),
        ("Adam", {"lr": 0.1, "weight_decay": 0.1, "amsgrad": True}),
        ("AdamW", {"lr": 0.1, "betas": (0.8, 0.9)}),
        ("Adadelta", {"rho": 0.8, "eps": 1e-2}),
        ("RMSprop", {"momentum": 0.5, "centered": True}),
    ],
)
def test_optimizers_equal_pytorchs_on_the_cpu_across_a_resume(name, options):
    fused_type = getattr(torch_npu.optim, f"NpuFused{name}")
    parameter = randn(6, grad=True)
    reference = exact(parameter)
    fused, plain = (
        fused_type([parameter], **options),
        getattr(torch.optim, name)([reference], **options),
    )
    for _ in range(3):
        for optimizer, tensor in ((fused, parameter), (plain, reference)):
            optimizer.zero_grad()
            tensor.sin().sum().backward()
        norm = fused.clip_grad_norm_fused_(0.5)
        assert_near(norm, torch.nn.utils.clip_grad_norm_(reference, 0.5))
        fused.step()
        plain.step()
        state, fused = copy.deepcopy(fused.state_dict()), fused_type([parameter], **options)
        fused.load_state_dict(state)
    assert_near(parameter, reference)


def test_optimizers_refuse_what_the_vendors_refuse():
    parameter = randn(2, dtype=torch.bfloat16, grad=True)
    optimizer = torch_npu.optim.NpuFusedAdamW([parameter])
    parameter.sum().backward()
    with pytest.raises(TypeError, match="float32 or float16"):
        optimizer.step()
    with pytest.raises(ValueError, match="set_to_none"):
        optimizer.zero_grad(set_to_none=True)
    for name, options, message in [
        ("SGD", {}, "lr is required"),
        ("Lamb", {"betas": (0.9, 1)}, "Invalid beta parameter at index 1"),
        ("BertAdam", {"lr": 1, "schedule": "step"}, "Invalid schedule parameter"),
        ("RMSpropTF", {"alpha": -1}, "Invalid alpha value"),
    ]:
        with pytest.raises(ValueError, match=message):
            getattr(torch_npu.optim, f"NpuFused{name}")([parameter], **options)


# Worked by hand. With these betas, Adam's first direction is the gradient's sign, or 0.5 / 0.5.
BETAS = {"betas": (0.5, 0.75), "eps": 1e-12}
BERT = {"b1": 0.5, "b2": 0.75, "e": 0, "weight_decay": 0}
TF = {"alpha": 0.5, "eps": 0}


@pytest.mark.parametrize(
    ("name", "options", "weight", "grads", "expected"),
    [
        # The direction is (1, -1) + 1 * (6, 8), and its length is brought to lr * 10.
        ("Lamb", BETAS | {"weight_decay": 1}, [6, 8], [[2, -3]], [6 - 0.5**0.5, 8 - 0.5**0.5]),
        ("Lamb", BETAS, [30], [[2]], [29]),
        ("Lamb", BETAS, [0], [[2]], [-0.1]),
        (
            "Lamb",
            BETAS | {"adam": True, "use_global_grad_norm": True, "eps": 0.5},
            [3],
            [[8]],
            [2.95],
        ),
        # At right angles to the gradient: (1, -1) loses its part along (0.6, 0.8).
        (
            "AdamP",
            BETAS | {"weight_decay": 1, "wd_ratio": 0.5},
            [[3, 4]],
            [[[4, -3]]],
            [[2.85 - 0.112, 3.8 + 0.084]],
        ),
        ("AdamP", BETAS | {"weight_decay": 1, "nesterov": True}, [[3]], [[[4]]], [[2.7 - 0.15]]),
        # The rate is 0 and then half; the second direction is 0.75 / sqrt(0.4375).
        (
            "BertAdam",
            BERT | {"warmup": 0.5, "t_total": 4},
            [3],
            [[5], [7]],
            [3 - 0.05 * 0.75 / 0.4375**0.5],
        ),
        ("BertAdam", BERT | {"weight_decay": 0.5, "max_grad_norm": -1}, [3], [[5]], [2.75]),
        # The mean square is (1 + 49) / 2 and then (25 + 25) / 2.
        ("RMSpropTF", TF | {"momentum": 0.5}, [3], [[7], [5]], [3 - 0.14 - 0.17]),
        (
            "RMSpropTF",
            TF | {"centered": True, "weight_decay": 0.5, "decoupled_decay": True},
            [3],
            [[4]],
            [1.5 - 0.4 / 4.5**0.5],
        ),
    ],
)
def test_the_optimizers_that_pytorch_lacks_across_a_resume(name, options, weight, grads, expected):
    parameter = torch.tensor(weight, dtype=torch.float32, device="npu", requires_grad=True)
    state = None
    for grad in grads:
        optimizer = getattr(torch_npu.optim, f"NpuFused{name}")([parameter], 0.1, **options)
        optimizer.load_state_dict(state or optimizer.state_dict())
        parameter.grad = parameter.new_tensor(grad)
        assert optimizer.step(lambda: "loss") == "loss"
        state = copy.deepcopy(optimizer.state_dict())
    assert_near(parameter, torch.tensor(expected))


def test_combined_buffers_share_memory_with_their_parts():
    first, second = (torch.ones(size, device="npu", requires_grad=True) for size in (1, 2))
    optimizer = torch_npu.optim.NpuFusedSGD([{"params": [first, second], "lr": 1}])
    (first + second).sum().backward()
    weights, no_halves = optimizer.get_combined_params()
    optimizer.get_combined_grads()[0].mul_(3)
    optimizer.step()
    assert (weights.tolist(), second.tolist(), no_halves) == ([-5, -2, -2], [-2, -2], None)
    assert optimizer.get_combined_params()[0] is weights


def test_the_norm_of_scaled_float16_gradients_does_not_overflow():
    parameter = torch.ones(4, dtype=torch.float16, device="npu", requires_grad=True)
    parameter.grad = torch.full_like(parameter, 60000)
    assert torch_npu.optim.NpuFusedAdam([parameter]).clip_grad_norm_fused_(200) == 120000
    assert_near(parameter.grad, torch.full((4,), 100))
