"""xformers' stand-in against formulas in float32 on the CPU."""

import pytest
import torch
import torch.nn.functional as F
from agreement import assert_agrees, attention, seen_keys

pytestmark = pytest.mark.usefixtures("no_findings")


def check(mask, seen, batch=2):
    from xformers.ops import memory_efficient_attention

    q, k, v = (torch.randn(batch, seen.shape[n], 2, 8) for n in (0, 1, 1))
    assert_agrees(
        lambda *t: memory_efficient_attention(*t, mask), lambda *t: attention(*t, seen), q, k, v
    )
    assert mask.materialize((1, *seen.shape)).equal(seen.float().log()[None])
    torch.testing.assert_close(memory_efficient_attention(q, k, v, mask), attention(q, k, v, seen))


@pytest.mark.parametrize("sizes", [(5, 5), (3, 6), (6, 3), (1, 4), (4, 1)])
def test_the_masks(sizes):
    from xformers.ops.fmha import attn_bias as masks

    check(masks.LowerTriangularMask(), seen_keys(*sizes, right=0, shift=0))
    check(causal := masks.LowerTriangularFromBottomRightMask(), seen_keys(*sizes, right=0))
    check(causal.make_local_attention(2), seen_keys(*sizes, 1, 0))
    check(masks.LocalAttentionFromBottomRightMask(1, 2), seen_keys(*sizes, 1, 2))


@pytest.mark.parametrize("keys", [[3, 1, 4], [5, 2, 4], [2, 3, 4]])
def test_the_block_diagonal_masks(keys):
    from xformers.ops import fmha

    def seen(**window):
        return torch.block_diag(*(seen_keys(*n, **window) for n in zip(queries, keys, strict=True)))

    mask = fmha.BlockDiagonalMask.from_seqlens(queries := [3, 1, 4], keys)
    check(mask, seen(), 1)
    check(mask.make_causal(), seen(right=0, shift=0), 1)
    check(mask.make_causal_from_bottomright(), seen(right=0), 1)
    check(mask.make_local_attention_from_bottomright(2), seen(left=1, right=0), 1)
    check(mask.make_local_attention(2), seen(left=1, right=0, shift=0), 1)


def test_batches_are_joined_and_split():
    from xformers.ops import fmha

    batches = [torch.randn(2, 3, 2, 8), torch.randn(1, 5, 2, 8)]
    mask, x = fmha.BlockDiagonalMask.from_tensor_list([batch.cuda() for batch in batches])
    parts = mask.split(fmha.memory_efficient_attention_forward(x, x, x, mask))
    expected = [attention(b, b, b, seen_keys(b.shape[1], b.shape[1])) for b in batches]
    torch.testing.assert_close(parts, expected, check_device=False)
    with pytest.raises(ValueError, match=r"is for \(11, 11\) queries and keys, not \(10, 11\)"):
        fmha.memory_efficient_attention(x[:, 1:], x, x, mask)


@pytest.mark.parametrize("heads", [(), (2,), (2, 3)])
@pytest.mark.parametrize("value_size", [4, 8, 16])
def test_each_layout_with_and_without_a_learned_bias(heads, value_size):
    import xformers

    ours = xformers.ops.memory_efficient_attention
    shapes = (2, 3, *heads, 8), (2, 5, *heads, 8), (2, 5, *heads, value_size), (2, *heads, 3, 5)
    q, k, v, bias = (torch.randn(shape).half() for shape in shapes)
    bias[..., 1] = -torch.inf

    def formula(q, k, v, bias=None):
        inputs = (t.movedim(1, -2) for t in (q, k, v))
        return F.scaled_dot_product_attention(*inputs, bias, scale=0.2).movedim(-2, 1)

    assert_agrees(lambda *t: ours(*t, scale=0.2), formula, q, k, v)
    assert_agrees(lambda *t: ours(*t, scale=0.2), formula, q, k, v, bias)
    assert_agrees(
        lambda *t: ours(*t[:3], xformers.ops.LowerTriangularMask().add_bias(t[3]), scale=0.2),
        lambda *t: formula(*t[:3], t[3] + torch.ones(3, 5).tril().log()),
        *(q, k, v, bias),
    )
    for name, value in ("op", "cutlass"), ("output_dtype", torch.float32), ("attn_bias", object()):
        with pytest.raises(NotImplementedError, match=f"`{name}`"):
            ours(q, k, v, **{name: value})


def test_what_is_imported_with_attention():
    from xformers import ops

    x, source, scaling = torch.randn(4, 2, 8), torch.randn(2, 2, 8), torch.randn(8)
    index = torch.tensor([3, 0])
    assert_agrees(
        lambda x, *t: ops.scaled_index_add(x.clone(), index.cuda(), *t, alpha=0.5),
        lambda x, s, w: x + torch.einsum("ij,i...->j...", F.one_hot(index).float(), s * w / 2),
        *(x, source, scaling),
    )
    assert_agrees(
        lambda x: ops.index_select_cat(ops.unbind(x, 1), [index.cuda()] * 2),
        lambda x: x[index].transpose(0, 1).flatten(),
        x,
    )
    layer = ops.SwiGLU(8, 6, bias=False)
    w1, w2, w3 = *layer.w12.weight.detach().chunk(2), layer.w3.weight.detach()
    assert_agrees(layer.cuda(), lambda x: (F.silu(x @ w1.T) * (x @ w2.T)) @ w3.T, x)
