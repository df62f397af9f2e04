"""apex's stand-in against PyTorch's own optimizers and float32 formulas on the CPU."""

import copy
import inspect

import pytest
import torch
import torch.nn.functional as F
from agreement import assert_agrees, on_card

pytestmark = pytest.mark.usefixtures("no_findings")
DTYPES = torch.float32, torch.float16, torch.bfloat16


def rms_norm(x, shape, weight, eps):
    dims = tuple(range(-len(shape), 0))
    return x / (x.square().mean(dims, keepdim=True) + eps).sqrt() * weight


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("size", "shape"), [((5, 3, 16), (16,)), ((2, 4, 8), (4, 8)), ((16,),) * 2]
)
def test_the_functional_norms(dtype, size, shape):
    from apex.normalization import fused_layer_norm as apex

    x, weight, bias = (torch.randn(s).to(dtype) for s in (size, shape, shape))
    for ours, formula, inputs in [
        (apex.fused_layer_norm, lambda x: F.layer_norm(x, shape, eps=0.1), [x]),
        (apex.fused_rms_norm, lambda x: rms_norm(x, shape, 1, 0.1), [x]),
        (apex.fused_rms_norm_affine, lambda x, w: rms_norm(x, shape, w, 0.1), [x, weight]),
        (
            apex.FusedLayerNormAffineFunction.apply,
            lambda x, w, b: F.layer_norm(x, shape, w, b, 0.1),
            [x, weight, bias],
        ),
    ]:
        assert_agrees(lambda *t, ours=ours: ours(*t, shape, 0.1), formula, *inputs)
    # Megatron chooses its call by this.
    forward = inspect.getfullargspec(apex.FusedLayerNormAffineFunction.forward)
    assert "memory_efficient" in forward.args


@pytest.mark.parametrize("device", ["cuda", "cpu"])
@pytest.mark.parametrize("kind", ["LayerNorm", "RMSNorm"])
def test_the_modules_take_pytorchs_weights_and_answer_in_apexs_dtypes(kind, device):
    import apex

    reference, x = getattr(torch.nn, kind)(16, eps=1e-5), torch.randn(3, 16)
    fused, mixed = (getattr(apex.normalization, p + kind)(16) for p in ("Fused", "MixedFused"))
    torch.testing.assert_close(fused.state_dict(), reference.state_dict())
    for parameter in reference.parameters():
        torch.nn.init.normal_(parameter)
    for norm in fused, mixed:
        norm.load_state_dict(reference.state_dict())
        torch.testing.assert_close(norm.to(device)(x.to(device)).cpu(), reference(x))
    narrow = x.bfloat16().to(device)
    assert fused(narrow).dtype == torch.bfloat16
    torch.testing.assert_close(mixed(narrow).cpu(), reference(narrow.float().cpu()))
    with torch.autocast("cuda", torch.float16):
        assert fused(x.to(device)).dtype == (torch.float16 if device == "cuda" else torch.float32)
    assert not list(type(fused)(16, elementwise_affine=False).parameters())
    with pytest.raises(RuntimeError, match="16"):
        fused(torch.ones(4, 8, device=device))


def train(optimizer, steps):
    parameters = optimizer.param_groups[0]["params"]
    for step in steps:
        random = torch.Generator().manual_seed(step)
        for p in parameters:
            p.grad = torch.randn(p.shape, generator=random).bfloat16().to(p)
        optimizer.step()
        optimizer.zero_grad()
    return [p.detach().cpu() for p in parameters]


def start():
    return [torch.randn(4, 3).T, torch.randn(()), torch.randn(0)]


@pytest.mark.parametrize(
    ("name", "options", "reference", "shared"),
    [
        ("FusedAdam", {}, torch.optim.AdamW, {"betas": (0.8, 0.9), "eps": 1e-3}),
        ("FusedAdam", {"adam_w_mode": False}, torch.optim.Adam, {}),
        ("FusedSGD", {}, torch.optim.SGD, {}),
        ("FusedSGD", {}, torch.optim.SGD, {"momentum": 0.9, "dampening": 0.3}),
        ("FusedSGD", {}, torch.optim.SGD, {"momentum": 0.9, "nesterov": True}),
    ],
)
def test_an_optimizer_steps_as_pytorchs_and_resumes_from_it(name, options, reference, shared):
    import apex

    def make(values):
        return getattr(apex.optimizers, name)(on_card(*values), **options, **shared)

    values, shared = start(), {"lr": 0.1, "weight_decay": 0.2, **shared}
    ours, theirs = make(values), reference([v.clone() for v in values], **shared)
    torch.testing.assert_close(train(ours, range(3)), halfway := train(theirs, range(3)))
    resumed = make(halfway)
    resumed.load_state_dict(copy.deepcopy(theirs.state_dict()))
    expected = train(theirs, range(3, 6))
    for optimizer in copy.deepcopy(ours), resumed:
        torch.testing.assert_close(train(optimizer, range(3, 6)), expected)


def test_the_options_that_pytorch_lacks():
    from apex.optimizers import FusedAdam, FusedSGD

    def after_one_step(optimizer, **options):
        (p,) = on_card(torch.tensor([2.0]))
        p.grad = torch.full_like(p, 3.0)
        (made := optimizer([p], lr=0.1, **options)).step()
        return p.item(), made.state[p]

    value, _ = after_one_step(FusedAdam, bias_correction=False, betas=(0.5, 0.96))
    assert value == pytest.approx(2 - 0.1 * 1.5 / 0.6)
    value, state = after_one_step(FusedSGD, momentum=0.9, weight_decay=0.5, wd_after_momentum=True)
    assert value == pytest.approx(2 - 0.1 * 4) and state["momentum_buffer"].item() == 3
    for argument in "amsgrad", "capturable", "master_weights":
        with pytest.raises(NotImplementedError, match=f"`{argument}`"):
            after_one_step(FusedAdam, **{argument: True})


def test_adam_keeps_float32_moments_for_narrow_parameters_through_a_checkpoint():
    from apex.optimizers import FusedAdam

    values = [value.bfloat16() for value in start()]
    ours, resumed = (FusedAdam(on_card(*values), lr=0.1) for _ in range(2))
    theirs = torch.optim.Adam([value.float() for value in values], lr=0.1)
    got = [value.float() for value in train(ours, range(3))]
    torch.testing.assert_close(got, train(theirs, range(3)), atol=0.03, rtol=0)
    resumed.load_state_dict(ours.state_dict())
    saved = resumed.state_dict()
    assert saved["param_groups"][0]["step"] == 3
    expected = {k: v for k, v in theirs.state_dict()["state"][0].items() if k != "step"}
    torch.testing.assert_close(saved["state"][0], expected, check_device=False)


@pytest.mark.parametrize("dtype", DTYPES)
def test_norm_and_scale_of_many_tensors(dtype):
    import amp_C
    from apex.multi_tensor_apply import multi_tensor_applier as apply

    values = [(value * 300).to(dtype) for value in start()]
    tensors, flag = [v.cuda() for v in values], torch.zeros(1, dtype=torch.int, device="cuda")
    total, each = apply(amp_C.multi_tensor_l2norm, flag, [tensors], True)
    expected = torch.tensor([v.double().square().sum().sqrt() for v in values]).float()
    torch.testing.assert_close((total.cpu(), each.cpu()), (expected.norm()[None], expected))
    assert apply(amp_C.multi_tensor_l2norm, flag, [tensors], False)[1].shape == (0,)

    wide = [torch.empty(v.shape, device="cuda") for v in values]
    apply(amp_C.multi_tensor_scale, flag, [tensors, wide], 1024.0)
    torch.testing.assert_close(wide, [v.float() * 1024 for v in values], check_device=False)
    assert flag.item() == 0

    tensors[1].fill_(float("inf"))
    for op, *arguments in [
        (amp_C.multi_tensor_scale, [tensors, wide], 1.0),
        (amp_C.multi_tensor_l2norm, [tensors], False),
    ]:
        apply(op, flag.zero_(), *arguments)
        assert flag.item() == 1
    with pytest.raises(RuntimeError, match=r"lengths are \[3, 2\]"):
        apply(amp_C.multi_tensor_scale, flag, [tensors, wide[:2]], 1.0)
