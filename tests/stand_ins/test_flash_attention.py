"""flash_attn's attention against the formula, in float32 on the CPU."""

import itertools

import pytest
import torch
from agreement import assert_agrees, attention, on_card, scores_of, seen_keys
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from torch.utils.checkpoint import checkpoint

from support.processes import run_fresh

pytestmark = pytest.mark.usefixtures("no_findings")
seeded = settings(
    max_examples=150,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
LENGTH, LIMIT = st.integers(0, 9), st.sampled_from([-1, -1, 0, 1, 2, 5, 20])
CASES = {
    "heads": st.sampled_from([(2, 2), (4, 2), (3, 1)]),
    "dtype": st.sampled_from([torch.float32, torch.float16, torch.bfloat16]),
    "causal": st.booleans(),
    "window": st.tuples(LIMIT, LIMIT),
    "scale": st.sampled_from([None, 0.2]),
    "softcap": st.sampled_from([0.0, 0.0, 0.0, 2.0]),
}


def qkv(queries, keys, heads=(4, 2), dtype=torch.float32):
    torch.manual_seed(0)
    shapes = (*queries, heads[0], 8), (*keys, heads[1], 8), (*keys, heads[1], 8)
    return [torch.randn(shape).to(dtype) for shape in shapes]


def totals(lengths):
    return torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32, device="cuda")


def check_both_results(function, inputs, seen, scale, softcap):
    options = {"scale": scale, "softcap": softcap}
    assert_agrees(function, lambda *t: attention(*t, seen, **options), *inputs)
    _, lse, _ = function(*on_card(*inputs), return_attn_probs=True)
    expected = scores_of(inputs[0].float(), inputs[1].float(), seen, **options).logsumexp(-1)
    torch.testing.assert_close(lse.cpu(), expected.nan_to_num(neginf=torch.inf))


@seeded
@given(queries=LENGTH, keys=LENGTH, **CASES)
def test_batches(queries, keys, heads, dtype, causal, window, scale, softcap):
    from flash_attn import flash_attn_func

    def function(*inputs, **more):
        return flash_attn_func(*inputs, 0.0, scale, causal, window, softcap, **more)

    seen = seen_keys(queries, keys, window[0], 0 if causal else window[1])
    check_both_results(function, qkv((2, queries), (2, keys), heads, dtype), seen, scale, softcap)


@seeded
@given(
    pairs=st.lists(st.tuples(LENGTH, LENGTH), min_size=1, max_size=4),
    unused=st.integers(0, 1),
    **CASES,
)
def test_packed_sequences(pairs, unused, heads, dtype, causal, window, scale, softcap):
    from flash_attn import flash_attn_varlen_func

    queries, keys = zip(*pairs, strict=True)
    lengths = totals(queries), totals(keys), max(queries), max(keys)

    def function(*inputs, **more):
        return flash_attn_varlen_func(
            *inputs, *lengths, 0.0, scale, causal, window, softcap, **more
        )

    blocks = [seen_keys(*pair, window[0], 0 if causal else window[1]) for pair in pairs]
    seen = torch.block_diag(*blocks, torch.zeros(unused, unused, dtype=torch.bool))
    check_both_results(
        function, qkv(seen.shape[:1], seen.shape[1:], heads, dtype), seen, scale, softcap
    )


def test_more_sequences_than_one_call_takes_and_more_keys_than_the_mask_has():
    import flash_attn

    q, k, v = qkv((2100,), (2100,), (1, 1))
    ends = totals([1] * 2100)
    out = flash_attn.flash_attn_varlen_func(*on_card(q, k, v), ends, ends, 1, 1)
    torch.testing.assert_close(out.cpu(), v)
    assert_agrees(
        lambda *t: flash_attn.flash_attn_func(*t, causal=True, window_size=(2060, 0)),
        lambda *t: attention(*t, seen_keys(3, 2100, 2060, 0)),
        *qkv((1, 3), (1, 2100)),
    )


def test_the_packed_forms():
    from flash_attn import flash_attn_interface as flash

    q, k, v = qkv((2, 5), (2, 5), (2, 2))
    ends, seen = totals([5, 5]), seen_keys(5, 5, right=0)

    def rows(*tensors):
        return torch.stack(tensors, 2).flatten(0, 1)

    for form in [
        lambda *t: flash.flash_attn_qkvpacked_func(torch.stack(t, 2), 0.0, None, True),
        lambda q, *t: flash.flash_attn_kvpacked_func(q, torch.stack(t, 2), causal=True),
        lambda *t: flash.flash_attn_varlen_qkvpacked_func(rows(*t), ends, 5, causal=True),
        lambda q, *t: flash.flash_attn_varlen_kvpacked_func(
            q.flatten(0, 1), rows(*t), ends, ends, 5, 5, causal=True
        ),
    ]:
        assert_agrees(
            lambda *t, f=form: f(*t).view(q.shape), lambda *t: attention(*t, seen), q, k, v
        )
    out, lse, *_ = flash._flash_attn_forward(
        *on_card(q, k, v), 0, 0.3, True, -1, -1, 0, None, False
    )
    torch.testing.assert_close(out.cpu(), attention(q, k, v, seen, scale=0.3))
    torch.testing.assert_close(lse.cpu(), scores_of(q, k, seen, 0.3).logsumexp(-1))


def test_alibi():
    import flash_attn

    inputs, slopes = qkv((2, 3), (2, 5)), torch.rand(2, 4)
    distance = torch.tensor([[abs(i + 2 - j) for j in range(5)] for i in range(3)])

    def formula(*t):
        return attention(*t, seen_keys(3, 5), bias=-slopes[..., None, None] * distance)

    def packed(*t):
        lengths = totals([3, 3]), totals([5, 5]), 3, 5
        rows = (tensor.flatten(0, 1) for tensor in t)
        return flash_attn.flash_attn_varlen_func(*rows, *lengths, **alibi).view(t[0].shape)

    alibi = {"alibi_slopes": slopes.cuda()}
    assert_agrees(lambda *t: flash_attn.flash_attn_func(*t, **alibi), formula, *inputs)
    assert_agrees(packed, formula, *inputs)


@pytest.mark.parametrize("softcap", [0.0, 30.0])
def test_dropout_scales_what_it_keeps_and_the_gradient_drops_the_same(softcap):
    from flash_attn import flash_attn_func

    # Every weight is 1/32, and the values show them.
    q, v = on_card(torch.zeros(1, 32, 1, 32), torch.eye(32)[None, :, None])
    out = flash_attn_func(q, q, v, dropout_p=0.25, softcap=softcap)
    weights = out[0, :, 0].detach().cpu()
    torch.testing.assert_close(weights.unique(), torch.tensor([0, 1 / 24]))
    assert 0.2 < (weights == 0).float().mean() < 0.3
    out.sum().backward()
    torch.testing.assert_close(v.grad[0, :, 0, 0].cpu(), weights.sum(0))


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("storage", ["rows", "pages"])
def test_a_cache_is_extended_and_attended_to(storage, causal):
    import flash_attn

    (q, k, v), (_, *caches) = qkv((2, 2), (2, 2)), qkv((1, 1), (4, 8))
    angles, held, starts = torch.rand(16, 4), [5, 3], [0, 0]
    if storage == "pages":
        held, where = [11, 7], {"block_table": [[3, 0], [1, 2]]}
        pages = where["block_table"]
    else:
        starts, pages = [1, 0], [[3], [1]]
        where = {"cache_batch_idx": [3, 1], "cache_leftpad": starts}
    where = {n: torch.tensor(x).int().cuda() for n, x in {**where, "cache_seqlens": held}.items()}
    ours = [cache.cuda() for cache in caches]
    new = (t.cuda() for t in (k, v, angles.cos(), angles.sin()))
    out, lse = flash_attn.flash_attn_with_kvcache(
        q.cuda(), *ours, *new, **where, causal=causal, return_softmax_lse=True
    )

    def rotated(x, positions):
        turn = torch.polar(torch.ones(()), angles[positions])[:, None]
        return torch.view_as_real(torch.view_as_complex(x.unflatten(-1, (4, 2))) * turn).flatten(-2)

    for b, (start, end) in enumerate(zip(starts, held, strict=True)):
        keys, values = (cache[pages[b]].flatten(0, 1) for cache in caches)
        keys[end : end + 2], values[end : end + 2] = rotated(k[b], [end, end + 1]), v[b]
        stored = [cache.cpu()[pages[b]].flatten(0, 1) for cache in ours]
        torch.testing.assert_close(stored, [keys, values])
        query, keys = rotated(q[b], [end, end + causal]), keys[start : end + 2]
        seen = seen_keys(2, len(keys), right=0 if causal else -1)
        expected = attention(query, keys, values[start : end + 2], seen)
        torch.testing.assert_close(out[b].cpu(), expected)
        torch.testing.assert_close(lse[b].cpu(), scores_of(query, keys, seen).logsumexp(-1))
    if storage == "pages":
        lengths = totals([2, 2]), totals([13, 9]), 2, 13
        table = {"block_table": where["block_table"]}
        paged = flash_attn.flash_attn_varlen_func(q.flatten(0, 1).cuda(), *ours, *lengths, **table)
        first = attention(
            q[0], *(c.cpu()[pages[0]].flatten(0, 1)[:13] for c in ours), seen_keys(2, 13)
        )
        torch.testing.assert_close(paged[:2].cpu(), first)


def test_what_is_refused_is_named():
    import flash_attn

    q, k, v = on_card(*qkv((1, 4), (1, 4)))
    with pytest.raises(NotImplementedError, match="`return_attn_probs`"):
        flash_attn.flash_attn_func(q, k, v, 0.1, return_attn_probs=True)
    with pytest.raises(NotImplementedError, match=r"`deterministic`.*use_deterministic_algorithms"):
        flash_attn.flash_attn_func(q, k, v, deterministic=True)
    with pytest.raises(RuntimeError, match="multiple of the others"):
        flash_attn.flash_attn_func(q[:, :, :3], k, v)
    with pytest.raises(RuntimeError, match="one dtype"):
        flash_attn.flash_attn_func(q.half(), k, v)
    with pytest.raises(RuntimeError, match=r"qkv has the shape \[1, 4, 4, 8\]"):
        flash_attn.flash_attn_qkvpacked_func(q)
    for ends, problem in ([3, 2], "goes past the last token"), ([3, -1], "running totals"):
        with pytest.raises(RuntimeError, match=problem):
            flash_attn.flash_attn_varlen_func(q[0], k[0], v[0], totals(ends), totals(ends), 3, 3)
    with pytest.raises(RuntimeError, match="do not fit"):
        flash_attn.flash_attn_with_kvcache(q, k, v, k, v, cache_seqlens=1)


@pytest.mark.parametrize("chip", ["910B3", "950", "910A", "310P3"])
def test_each_chip_takes_the_calls_in_strict_mode(chip):
    env = {"TORCH_NPU_GO_STRICT": "1", "TORCH_NPU_GO_CHIP": chip}
    assert run_fresh(fused_ops_of_a_layer, env=env) == (
        {"npu_fusion_attention", "npu_rotary_mul"} if chip in ("910B3", "950") else set()
    )


def fused_ops_of_a_layer():
    from flash_attn import flash_attn_func
    from flash_attn.layers.rotary import apply_rotary_emb
    from torch.utils._python_dispatch import TorchDispatchMode

    class Ops(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            ran.add(op.name())
            return op(*args, **kwargs or {})

    def layer(q, k, v):
        return flash_attn_func(apply_rotary_emb(q, cos, 0 * cos), k, v, causal=True)

    ran, cos = set(), torch.ones(5, 4).half().cuda()
    inputs = qkv((2, 5), (2, 3), dtype=torch.float16)
    with torch.inference_mode(), Ops():  # what this caches must serve training too
        layer(*(tensor.cuda() for tensor in inputs))
    assert_agrees(layer, lambda *t: attention(*t, seen_keys(5, 3, right=0)), *inputs)
    return {name.removeprefix("npu::") for name in ran if name.startswith("npu::")}


def test_a_block_compiles_whole_under_autocast_and_checkpointing():
    from apex.normalization import FusedRMSNorm
    from flash_attn.layers.rotary import apply_rotary_emb

    norm, cos = FusedRMSNorm(8).cuda(), torch.ones(5, 4, device="cuda")

    def block(q, k, v):
        import flash_attn

        q = apply_rotary_emb(norm(q), cos, 0 * cos)
        return flash_attn.flash_attn_func(q, k, v, causal=True, window_size=(2, 0))

    def formula(q, k, v):
        return attention(torch.nn.functional.rms_norm(q, [8]), k, v, seen_keys(5, 5, 2, 0))

    compiled = torch.compile(block, fullgraph=True, backend="aot_eager")
    with torch.autocast("cuda", torch.bfloat16):
        assert_agrees(
            lambda *t: checkpoint(compiled, *t, use_reentrant=False),
            formula,
            *qkv((2, 5), (2, 5), dtype=torch.bfloat16),
        )
