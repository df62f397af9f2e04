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
    with pytest.raises(NotImplementedError, match="NpuFusedLamb"):
        torch_npu.optim.NpuFusedLamb([parameter])
