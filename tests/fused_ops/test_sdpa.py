"""`scaled_dot_product_attention` takes a card's path, keeps what a card keeps, and stays right."""

import contextlib
import functools
import random
import warnings

import pytest
import torch
from torch.autograd import forward_ad
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as sdpa
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

from support.fresh import fresh
from support.fused import FLOATS, assert_matches, assert_near, attention, exact, randn
from torch_npu_go import AscendWarning

HEADS, TOKENS, SIZE = 4, 256, 16
SCORES = 2 * HEADS * TOKENS * TOKENS
RESULT_AND_STATISTICS = 2 * HEADS * TOKENS * (2 * SIZE + 2 * 8 * 4)
SLACK = 8 * 512  # the allocator pads and rounds each block


def operands(dtype=torch.float16, size=SIZE, tokens=TOKENS):
    return [randn(2, HEADS, tokens, size, dtype=dtype, grad=True) for _ in range(3)]


def seen_at_random(*shape):
    return (torch.rand(shape) < 0.7).npu()


def textbook(q, k, v, attn_mask=None, is_causal=False, scale=None, **_):
    seen, bias = attn_mask, 0.0
    if attn_mask is not None and attn_mask.is_floating_point():
        seen, bias = None, attn_mask
    if is_causal:
        seen = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool).tril()
    return attention(q, k, v, scale or q.shape[-1] ** -0.5, seen, bias)[0]


def kept_and_peak(call):
    torch.npu.reset_peak_memory_stats()
    before = torch.npu.memory_allocated()
    _result = call()
    return torch.npu.memory_allocated() - before, torch.npu.max_memory_allocated() - before


def is_fused(*arguments, **options):
    return "FlashAttention" in sdpa(*arguments, **options).grad_fn.name()


@pytest.mark.parametrize("seed", range(40))
def test_values_and_gradients_follow_the_textbook(seed):
    pick = random.Random(seed).choice
    dtype, batch, queries, keys = pick(FLOATS), pick([1, 2]), pick([1, 5, 40]), pick([1, 7, 40])
    key_heads, size, value_size = pick([1, 2, 4]), pick([8, 12]), pick([4, 8])
    shapes = [(queries, keys), (1, keys), (4, 1, keys), (batch, 1, 1, keys), (1, 4, queries, 1)]
    kind = pick(["none", "causal", "boolean", "boolean", "additive"])
    mask = {
        "boolean": lambda: seen_at_random(*pick(shapes)),
        "additive": lambda: randn(*pick(shapes), dtype=dtype, grad=True),
    }.get(kind, lambda: None)()
    options = {"is_causal": kind == "causal", "scale": pick([None, 0.3]), "enable_gqa": True}
    # A dropout that drops nothing takes the kernel's other body.
    options["dropout_p"] = pick([0.0, 1e-12])
    inputs = [
        randn(batch, tokens, heads, width, dtype=dtype).transpose(1, 2).requires_grad_()
        for heads, tokens, width in [
            (4, queries, size),
            (key_heads, keys, size),
            (key_heads, keys, value_size),
        ]
    ]
    assert is_fused(*inputs, mask, **options) == (kind != "additive")
    both = (functools.partial(function, **options) for function in (sdpa, textbook))
    assert_matches(*both, *inputs, mask)


@pytest.mark.parametrize("is_causal", [False, True])
def test_dropout_is_fair_and_both_passes_drop_the_same_weights(is_causal):
    q, k, _ = operands(torch.float32, 264, 264)  # two blocks of rows
    identity = torch.eye(264).expand_as(q).npu().requires_grad_()
    out = sdpa(q, k, identity, dropout_p=0.25, is_causal=is_causal)  # which is the weights
    references = exact([q, k, identity])
    weights = textbook(*references[:2], torch.eye(264).expand_as(q).double(), is_causal=is_causal)
    kept = out.cpu() != 0
    assert kept[weights != 0].float().mean() == pytest.approx(0.75, abs=0.005)
    assert (kept[0, 0] != kept[1, 3]).any()
    expected = weights * kept / 0.75 @ references[2]
    assert_near(out, expected)
    grad = torch.randn(out.shape)
    found = torch.autograd.grad(out, [q, k, identity], grad.npu())
    for pair in zip(found, torch.autograd.grad(expected, references, grad.double()), strict=True):
        assert_near(*pair)


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_dropout_follows_the_generator_under_autocast_and_checkpointing(use_reentrant):
    def gradient(run, seed=1):
        torch.manual_seed(0)
        x = randn(1, 2, 9, 8, grad=True)
        torch.manual_seed(seed)
        with torch.autocast("npu", torch.bfloat16):
            out = run(lambda x: sdpa(x, x, x, dropout_p=0.5).sin(), x)
        assert out.dtype == torch.bfloat16
        out.sum().backward()
        return x.grad.cpu()

    plainly = gradient(lambda f, x: f(x))
    assert torch.equal(
        gradient(functools.partial(checkpoint, use_reentrant=use_reentrant)), plainly
    )
    assert not torch.equal(gradient(lambda f, x: f(x), seed=2), plainly)


@pytest.mark.parametrize(
    ("options", "mask_shape", "kept", "passing"),
    [
        ({}, None, 0, 0),
        ({"dropout_p": 0.1}, None, 0, SCORES // 8),
        ({"is_causal": True}, None, 2048**2, 2048**2 - RESULT_AND_STATISTICS),
        ({}, (TOKENS, TOKENS), TOKENS**2, 0),
        ({}, (2, 1, TOKENS, TOKENS), 2 * TOKENS**2, 0),
        ({}, (2, 1, 1, TOKENS), SCORES, 0),
        ({}, (1, TOKENS, TOKENS), SCORES, 0),
    ],
)
def test_the_fused_path_allocates_what_the_vendors_does(options, mask_shape, kept, passing):
    torch.npu.empty_cache()
    inputs, mask = operands(), mask_shape and seen_at_random(*mask_shape)
    expected = RESULT_AND_STATISTICS + kept
    found = kept_and_peak(lambda: sdpa(*inputs, mask, **options))
    assert found == pytest.approx((expected, expected + passing), abs=SLACK)


def test_the_plain_path_keeps_the_scores_and_says_why_if_they_are_large():
    bias = randn(TOKENS, TOKENS, dtype=torch.float16)
    with warnings.catch_warnings():
        warnings.simplefilter("error", AscendWarning)
        inputs = operands()
        assert kept_and_peak(lambda: sdpa(*inputs, bias))[0] > 4 * SCORES
    with pytest.warns(AscendWarning, match="slow.* 32 MiB.* only a boolean mask"):
        sdpa(*operands(tokens=1024), randn(1, 1024, dtype=torch.float16))


@pytest.mark.parametrize("only", ["MATH", "FLASH_ATTENTION", "EFFICIENT_ATTENTION"])
def test_sdpa_kernel_changes_no_path(only):
    inputs = operands(tokens=4)
    with sdpa_kernel(getattr(SDPBackend, only)):
        assert is_fused(*inputs)
        assert not is_fused(*inputs, randn(4, 4, dtype=torch.float16))


@fresh(TORCH_NPU_USE_COMPATIBLE_IMPL="1")
def test_the_compatible_switch_lets_a_script_ask_for_the_plain_path():
    assert is_fused(*operands(tokens=4, size=256))
    assert not is_fused(*operands(tokens=4, size=272))
    with sdpa_kernel(SDPBackend.MATH):
        assert not is_fused(*operands(tokens=4))


@fresh(TORCH_NPU_GO_CHIP="910A", TORCH_NPU_GO_STRICT="1")
def test_a_first_generation_chip_has_only_the_plain_path():
    inputs, seen = operands(tokens=4), seen_at_random(4, 4)
    assert not is_fused(*inputs)
    assert_matches(sdpa, textbook, *inputs, seen)


def test_key_heads_are_shared_without_enable_gqa():
    q, k = randn(1, 4, 3, 8, grad=True), randn(1, 2, 5, 8, grad=True)
    assert_matches(sdpa, textbook, q, k, k.detach())


# Each has a line of its own, since a line is warned of once.
REFUSED = {
    "mask dtype to be bool": lambda f, q: f(q, q, q, q[0, 0, :, :4].float()),
    "does not broadcast": lambda f, q: f(q, q[:1], q[:1]),
    "kD >= vD": lambda f, q: f(q, q, q.repeat(1, 1, 1, 2)),
}


def test_by_default_what_a_card_refuses_is_computed():
    q = randn(2, 2, 4, 8, dtype=torch.float16)
    for message, call in REFUSED.items():
        with pytest.warns(AscendWarning, match=message):
            assert_near(call(sdpa, q), call(textbook, exact(q)))


@fresh(TORCH_NPU_GO_STRICT="1")
def test_strict_mode_refuses_it_and_gives_a_cards_strides():
    for message, call in REFUSED.items():
        with pytest.raises(RuntimeError, match=message):
            call(sdpa, randn(2, 2, 4, 8, dtype=torch.float16))
    q = randn(2, 5, 3, 8).transpose(1, 2)
    assert sdpa(q, q, q).is_contiguous()
    with torch.autocast("npu", torch.float16):  # casts the mask too
        assert sdpa(q, q, q, randn(5, 5)).dtype == torch.float16


def test_by_default_the_result_is_laid_out_as_on_a_gpu():
    q = randn(2, 5, 3, 8).transpose(1, 2)
    assert sdpa(q, q, q).transpose(1, 2).is_contiguous()


def test_bad_and_empty_calls_are_left_to_pytorch():
    q = randn(1, 2, 4, 8)
    for arguments in [(q, q.half(), q), (q, q[..., :4], q), (q, q, q.cpu())]:
        with pytest.raises(RuntimeError, match="Expected"):
            sdpa(*arguments)
    with pytest.raises(RuntimeError, match="size"):
        sdpa(q, q, q, seen_at_random(3, 3))
    assert sdpa(q[:0], q[:0], q[:0]).shape == (0, 2, 4, 8)


def test_derivatives_that_a_card_lacks_are_computed_and_reported():
    def second(attend, x):
        [first] = torch.autograd.grad(attend(x, x, x).sin().sum(), x, create_graph=True)
        return torch.autograd.grad(first.square().sum(), x)[0]

    def tangent(attend, x):
        with forward_ad.dual_level():
            x = forward_ad.make_dual(x, x.cos())
            return forward_ad.unpack_dual(attend(x, x, x)).tangent

    x = randn(1, 2, 5, 8, grad=True)
    for derivative, message in [(second, "no second derivative"), (tangent, "no forward-mode")]:
        with sdpa_kernel(SDPBackend.MATH), pytest.warns(AscendWarning, match=message):
            assert_near(derivative(sdpa, x), derivative(textbook, exact(x)))


@pytest.mark.parametrize("dynamic", [False, True])
def test_compiled_code_takes_the_same_paths(dynamic):
    def both(q, k, v, bias):
        return sdpa(q, k, v, dropout_p=0.3, is_causal=True) + sdpa(q, k, v, bias) + sdpa(q, k, v)

    def results(function):
        torch.manual_seed(0)
        inputs = operands(torch.float32, tokens=7)
        out = function(*inputs, randn(7, 7))
        return [out, *torch.autograd.grad(out.sin().sum(), inputs)]

    compile_ = functools.partial(
        torch.compile, backend="aot_eager", fullgraph=True, dynamic=dynamic
    )
    torch.compiler.reset()
    torch.testing.assert_close(results(compile_(both)), results(both))
    inputs, bias = operands(), randn(TOKENS, TOKENS, dtype=torch.float16)
    dropping, biased = (
        compile_(f) for f in (lambda: sdpa(*inputs, dropout_p=0.1), lambda: sdpa(*inputs, bias))
    )
    assert kept_and_peak(dropping)[0] < SCORES < kept_and_peak(biased)[0]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, contextlib.nullcontext])
def test_it_runs_in_every_grad_mode_and_under_vmap(mode):
    q, seen = randn(3, 1, 2, 5, 8), seen_at_random(1, 5)
    with mode():
        assert_matches(sdpa, textbook, q[0], q[1], q[2], seen)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of a missing batching rule
            assert_near(torch.vmap(sdpa)(q, q, q), textbook(*exact([q] * 3)))


def test_flops_are_those_of_seven_matrix_products():
    q, k = randn(2, 4, 3, 8, grad=True), randn(2, 2, 5, 8, grad=True)
    with FlopCounterMode(display=False) as counter:
        sdpa(q, k, k, enable_gqa=True).sum().backward()
    assert counter.get_total_flops() == 7 * 2 * (2 * 4 * 3 * 5 * 8)
