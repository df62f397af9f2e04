import itertools

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import torch_npu
from support.fused import (
    FLOATS,
    assert_matches,
    assert_near,
    attention,
    exact,
    in_layout,
    randn,
    seen_in_mode,
    triangle,
)

examples = settings(max_examples=40, deadline=None, derandomize=True, database=None)
windows = st.tuples(st.integers(-3, 50), st.integers(-3, 50))


def qkv(queries=5, keys=7, batch=2, key_heads=2, value_size=8, **options):
    return (
        randn(batch, 4, queries, 8, **options),
        randn(batch, key_heads, keys, 8, **options),
        randn(batch, key_heads, keys, value_size, **options),
    )


def fused(q, k, v, layout="BNSD", name="npu_fusion_attention", **options):
    operator = getattr(torch_npu, name)
    return operator(*(in_layout(t, layout) for t in (q, k, v)), q.shape[1], layout, **options)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("layout", ["BSH", "SBH", "BSND", "BNSD"])
def test_layouts_with_grouped_heads_and_narrower_values(layout, dtype):
    assert_matches(
        lambda *t: fused(*t, layout, scale=0.3)[0],
        lambda *t: in_layout(attention(*t, 0.3)[0], layout),
        *qkv(value_size=4, dtype=dtype, grad=True),
    )


def test_positional_call_defaults_to_a_scale_of_one_and_full_attention():
    q, k, v = qkv(key_heads=4)
    out, row_max, row_sum, unused, *numbers = torch_npu.npu_fusion_attention(q, k, v, 4, "bnsd")
    expected, scores = attention(*exact((q, k, v)), 1.0)
    assert_near(out, expected)
    assert not torch.allclose(out, torch.nn.functional.scaled_dot_product_attention(q, k, v))
    largest = scores.amax(-1, keepdim=True)
    assert_near(row_max, largest.expand(2, 4, 5, 8))
    assert_near(row_sum, (scores - largest).exp().sum(-1, keepdim=True).expand(2, 4, 5, 8))
    assert (unused.numel(), numbers) == (0, [0, 0, 2 * 4 * 5 * 7])
    assert torch.equal(fused(q, k, v, sparse_mode=3, next_tockens=0)[0], out)


@examples
@given(st.integers(0, 4), st.integers(1, 80), st.integers(1, 80), windows, st.sampled_from([1, 2]))
def test_sparse_modes(mode, queries, keys, window, key_heads):
    seen, mask = seen_in_mode(mode, queries, keys, *window), triangle()
    if mode < 2:
        hidden = torch.rand(2, 1, queries, keys) < 0.3
        seen, mask = seen & ~hidden, hidden.to("npu", torch.uint8)
    options = {"sparse_mode": mode, "pre_tockens": window[0], "next_tockens": window[1]}
    with pytest.MonkeyPatch.context() as patch:
        # Small inputs then take several blocks, as long ones do.
        patch.setattr("torch_npu_go._builtin.fused.ops._attention_kernel._BLOCK_SCORES", 1)
        assert_matches(
            lambda *t: fused(*t, atten_mask=mask, scale=0.3, **options)[0],
            lambda *t: attention(*t, 0.3, seen)[0],
            *qkv(queries, keys, key_heads=key_heads, grad=True),
        )


@pytest.mark.parametrize("mode", [5, 6])
def test_prefix_modes(mode):
    prefix = [3, 6]
    seen = seen_in_mode(3, 5, 7) | (torch.arange(7) < torch.tensor(prefix).view(2, 1, 1, 1))
    tail = (torch.arange(2048, device="npu") >= 1024).expand(1024, 2048)
    mask = (~seen).npu() if mode == 5 else torch.cat((triangle(), tail))
    assert_matches(
        lambda *t: fused(*t, atten_mask=mask, sparse_mode=mode, prefix=prefix, scale=0.3)[0],
        lambda *t: attention(*t, 0.3, seen)[0],
        *qkv(grad=True),
    )


@pytest.mark.parametrize("shape", [(2, 4, 5, 7), (1, 4, 5, 7), (2, 4, 1, 7)])
def test_bias_is_scaled_and_a_sink_joins_the_softmax(shape):
    assert_matches(
        lambda q, k, v, pse, sink: fused(q, k, v, pse=pse, sink=sink, scale=0.3)[0],
        lambda q, k, v, pse, sink: attention(q, k, v, 0.3, None, 0.3 * pse, sink)[0],
        *qkv(grad=True),
        randn(*shape, grad=True),
        randn(4, grad=True),
    )


@examples
@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(1, 9)), min_size=1, max_size=4),
    st.integers(0, 4),
    st.sampled_from(["", "TND"]),
    st.booleans(),
)
def test_packed_sequences(lengths, mode, softmax_layout, as_tensors):
    sizes = list(zip(*lengths, strict=True))
    totals = [list(itertools.accumulate(side)) for side in sizes]
    mask = triangle() if mode > 1 else torch.zeros(*map(max, sizes), dtype=torch.bool).npu()
    options = {"atten_mask": mask, "sparse_mode": mode, "pre_tockens": 2, "next_tockens": 1}
    if as_tensors:
        options["name"] = "npu_fusion_attention_v3"
    options["actual_seq_qlen"], options["actual_seq_kvlen"] = (
        map(torch.tensor, totals) if as_tensors else totals
    )

    def formula(q, k, v):
        parts = zip(q.split(sizes[0], 2), k.split(sizes[1], 2), v.split(sizes[1], 2), strict=True)
        return [
            attention(*part, 1.0, seen_in_mode(mode, *length, 2, 1))
            for part, length in zip(parts, lengths, strict=True)
        ]

    inputs = qkv(totals[0][-1], totals[1][-1], batch=1, grad=True)
    assert_matches(
        lambda *t: fused(*t, "TND", softmax_layout=softmax_layout, **options)[0],
        lambda *t: in_layout(torch.cat([out for out, _ in formula(*t)], 2), "TND"),
        *inputs,
    )
    _, row_max, row_sum, *_ = fused(*inputs, "TND", softmax_layout=softmax_layout, **options)
    each = [scores[0].logsumexp(-1) for _, scores in formula(*exact(inputs))]
    expected = torch.cat([(lse.T if softmax_layout else lse).flatten() for lse in each])
    assert_near(row_max + row_sum.log(), expected.view(-1, 4, 1).expand(-1, 4, 8))


def test_trailing_zero_totals_leave_sequences_out():
    q, k, v = qkv(7, 7, batch=1)
    out = fused(q, k, v, "TND", actual_seq_qlen=[3, 0], actual_seq_kvlen=[3, 0])[0]
    assert_near(
        out[:3], in_layout(attention(*exact([t[:, :, :3] for t in (q, k, v)]), 1)[0], "TND")
    )
    assert not out[3:].any()


def test_gradient_of_each_block_of_keys_from_global_statistics_as_in_ring_attention():
    q, k, v = inputs = qkv(keys=8, grad=True)
    references = exact(inputs)
    out, scores = attention(*references, 0.3)
    dy = randn(*out.shape)
    expected = torch.autograd.grad(out, references, exact(dy))
    lse = scores.logsumexp(-1, keepdim=True).expand(2, 4, 5, 8).float().npu()
    results = {
        "softmax_max": lse,
        "softmax_sum": torch.ones_like(lse),
        "attention_in": out.float().npu(),
    }
    first, second = (
        torch_npu.npu_fusion_attention_grad(q, *block, dy, 4, "BNSD", scale_value=0.3, **results)
        for block in zip(k.chunk(2, 2), v.chunk(2, 2), strict=True)
    )
    assert_near(first[0] + second[0], expected[0])
    for index in (1, 2):
        assert_near(torch.cat((first[index], second[index]), 2), expected[index])


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("name", ["npu_fusion_attention", "npu_fusion_attention_v3"])
def test_dropout_follows_the_seed_and_backward_drops_the_same_weights(name, compiled):
    operator = getattr(torch_npu, name)

    def call(q, k, v):
        return operator(q, k, v, 4, "BNSD", scale=0.3, keep_prob=0.75)[0]

    run = torch.compile(call, backend="aot_eager") if compiled else call

    def reseeded(*inputs):
        torch.npu.manual_seed(5)
        return run(*inputs)

    def weights(q, k):
        return (0.3 * q @ k.mT).softmax(-1)

    q, k, v = qkv(40, 8, key_heads=4, grad=True)
    # With the identity for values, the output is the weights after dropout.
    identity = torch.eye(8, device="npu").repeat(2, 4, 1, 1).requires_grad_()
    kept = reseeded(q, k, identity).cpu() != 0
    assert kept.float().mean().item() == pytest.approx(0.75, abs=0.04)
    assert not torch.equal(run(q, k, identity).cpu() != 0, kept)
    assert_matches(reseeded, lambda q, k, v: weights(q, k) * kept / 0.75 @ v, q, k, v)


def test_the_returned_seed_replays_the_dropout():
    inputs = qkv()
    out, *_, seed, offset, _ = fused(*inputs, keep_prob=0.5)
    assert torch.equal(fused(*inputs, keep_prob=0.5, seed=seed, offset=offset)[0], out)
    assert not torch.equal(fused(*inputs, keep_prob=0.5, seed=seed, offset=offset + 4)[0], out)


def test_causal_attention_needs_no_quadratic_memory():
    length, mask = 8192, triangle()
    q, k, v = (randn(1, 1, length, 8, grad=True) for _ in range(3))
    torch.npu.reset_peak_memory_stats()
    before = torch.npu.memory_allocated()
    out = fused(q, k, v, atten_mask=mask, sparse_mode=3, scale=8**-0.5)[0]
    out.sum().backward()
    assert torch.npu.max_memory_allocated() - before < length * length * 4 / 8
    cpu = [t.detach().cpu() for t in (q, k, v)]
    assert_near(out, torch.nn.functional.scaled_dot_product_attention(*cpu, is_causal=True))


def test_autocast_does_not_reach_inside():
    inputs = qkv()
    with torch.autocast("npu", torch.bfloat16):
        out = fused(*inputs)[0]
    assert torch.equal(out, fused(*inputs)[0])


def packed(q, kv):
    return {"layout": "TND", "actual_seq_qlen": q, "actual_seq_kvlen": kv}


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (lambda: {"keep_prob": 0.0}, "keep_prob"),
        (lambda: {"atten_mask": randn(5, 7)}, "dtype of atten_mask"),
        (lambda: {"atten_mask": triangle()}, "does not cover"),
        (lambda: {"atten_mask": triangle()[:5, :7].expand(4, 5, 7)}, "does not cover"),
        (lambda: {"atten_mask": triangle()[:5, :7], "sparse_mode": 2}, "2048, 2048"),
        (lambda: {"atten_mask": ~triangle(), "sparse_mode": 3}, "above the diagonal"),
        (lambda: {"atten_mask": triangle().cpu(), "sparse_mode": 3}, "atten_mask is on cpu"),
        (lambda: {"sparse_mode": 9}, "sparse_mode"),
        (lambda: {"prefix": [1]}, "prefix needs"),
        (lambda: {"pse": randn(1, 4, 5, 6)}, "pse of shape"),
        (lambda: {"actual_seq_qlen": [5]}, "needs the TND layout"),
        (lambda: {"layout": "TND"}, "needs actual_seq_qlen"),
        (lambda: packed([2, 3], [3, 7]), "running totals"),
        (lambda: packed([4, 2, 5], [1, 2, 7]), "running totals"),
        (lambda: packed([5], [7]) | {"sparse_mode": 7}, "sparse_mode=7 is not supported"),
        (lambda: {"padding_mask": randn(1)}, "padding_mask is not supported"),
        (lambda: {"dropout_mask": randn(1)}, "dropout_mask is not supported"),
    ],
)
def test_bad_arguments_are_named(options, complaint):
    with pytest.raises(RuntimeError, match=f"npu_fusion_attention: .*{complaint}"):
        fused(*qkv(batch=1), **options())


def test_tensors_that_do_not_fit_together_are_refused():
    q, k, v = qkv()
    for arguments, complaint in [
        ((q, k, v, 3, "BNSD"), "does not have 3 heads"),
        ((q, k, v, 4, "BSH"), "must have 3 dimensions"),
        ((q, k, v, 4, "NBSD"), "input_layout"),
        ((q, k.half(), v, 4, "BNSD"), "key is torch.float16"),
        ((q, k[:1], v[:1], 4, "BNSD"), "batch of 2"),
        ((q, k, v[:, :, :3], 4, "BNSD"), "may differ only"),
        ((q, k[..., :4], v, 4, "BNSD"), "one head size"),
        ((q[:, :3], k, v, 3, "BNSD"), "must divide"),
    ]:
        with pytest.raises(RuntimeError, match=complaint):
            torch_npu.npu_fusion_attention(*arguments)
