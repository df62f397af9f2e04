"""The rest of flash_attn's stand-in, against formulas in float32 on the CPU."""

import pytest
import torch
import torch.nn.functional as F
from agreement import assert_agrees

pytestmark = pytest.mark.usefixtures("no_findings")


def rotated(x, angles, interleaved=False, scale=1):
    """Each pair is a complex number. The angles are (..., length, pairs)."""
    count = angles.shape[-1]
    real = list(range(0, 2 * count, 2) if interleaved else range(count))
    imaginary = [index + (1 if interleaved else count) for index in real]
    turned = (
        torch.complex(x[..., real], x[..., imaginary]) * (scale * (1j * angles).exp())[..., None, :]
    )
    out = x.clone()
    out[..., real], out[..., imaginary] = turned.real, turned.imag
    return out


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("pairs", [2, 4])
def test_rotary_embedding(dtype, interleaved, pairs):
    from flash_attn.layers import rotary

    x, angles = torch.randn(2, 3, 2, 8).to(dtype), torch.randn(9, pairs)
    starts, ends = (torch.tensor(n, dtype=torch.int32).cuda() for n in ([4, 1], [0, 2, 6]))
    for tables in torch.float32, dtype:
        cos, sin = (table.to(tables).cuda() for table in (angles.cos(), angles.sin()))
        for data, positions, options in [
            (x, [0, 1, 2], {}),
            (x, [5, 6, 7], {"seqlen_offsets": 5, "inplace": True}),
            (x, [[4, 5, 6], [1, 2, 3]], {"seqlen_offsets": starts}),
            (x.flatten(0, 1), [0, 1, 0, 1, 2, 3], {"cu_seqlens": ends, "max_seqlen": 4}),
            (x.flatten(0, 1), [4, 5, 1, 2, 3, 4], {"cu_seqlens": ends, "seqlen_offsets": starts}),
        ]:
            arguments = {"cos": cos, "sin": sin, "interleaved": interleaved, **options}
            assert_agrees(
                lambda x, a=arguments: rotary.apply_rotary_emb(x, **a),
                lambda x, at=positions: rotated(x, angles[torch.tensor(at)], interleaved),
                data,
            )
    with pytest.raises(RuntimeError, match="fewer rows"):
        rotary.apply_rotary_emb(x.cuda(), cos, sin, seqlen_offsets=7)


def test_the_rotary_kernel_writes_in_place_and_its_conjugate_undoes_it():
    from flash_attn.ops.triton.rotary import apply_rotary

    x, angles = torch.randn(2, 3, 2, 8), torch.randn(3, 4)
    ours, tables = x.cuda(), (angles.cos().cuda(), angles.sin().cuda())
    assert apply_rotary(ours, *tables, inplace=True) is ours
    torch.testing.assert_close(ours.cpu(), rotated(x, angles))
    torch.testing.assert_close(apply_rotary(ours, *tables, conjugate=True).cpu(), x)


@pytest.mark.parametrize("scale_base", [None, 4])
def test_the_rotary_module_in_each_packing(scale_base):
    from flash_attn.layers.rotary import RotaryEmbedding

    module = RotaryEmbedding(8, base=100, scale_base=scale_base).cuda()
    positions, steps = torch.arange(2, 5)[:, None], torch.arange(0, 8, 2)
    angles = positions / 100 ** (steps / 8)
    scale = ((steps + 3.2) / 11.2) ** ((positions - 2) / scale_base) if scale_base else 1

    def formula(qkv):
        q, k, v = qkv.unbind(2)
        return torch.stack(
            (rotated(q, angles, scale=scale), rotated(k, angles, scale=1 / scale), v), 2
        )

    def apart(qkv):
        q, kv = module(qkv[:, :, 0], qkv[:, :, 1:], seqlen_offset=2)
        return torch.cat((q[:, :, None], kv), 2)

    qkv = torch.randn(2, 3, 3, 2, 8)
    with torch.inference_mode():
        module(written := qkv.cuda(), seqlen_offset=2)
    torch.testing.assert_close(written.cpu(), formula(qkv))
    assert_agrees(lambda t: module(t, seqlen_offset=2), formula, qkv)
    assert_agrees(lambda t: module(t.flatten(2, 3), None, 2, None, 2).view(t.shape), formula, qkv)
    assert_agrees(apart, formula, qkv)


def test_padding():
    from flash_attn import bert_padding

    x, mask = torch.randn(2, 4, 3), torch.tensor([[0, 1, 1, 0], [1, 1, 1, 0]])
    unused = torch.tensor([[0, 0, 0, 1], [0, 0, 0, 0]])

    def there_and_back(x):
        tokens, indices, *_ = bert_padding.unpad_input(x, mask.cuda())
        return bert_padding.pad_input(tokens, indices, 2, 4)

    assert_agrees(there_and_back, lambda x: x * mask[..., None], x)
    tokens, indices, ends, longest, used = bert_padding.unpad_input(
        x.cuda(), mask.cuda(), unused.cuda()
    )
    assert (indices.tolist(), ends.tolist(), longest) == ([1, 2, 3, 4, 5, 6], [0, 3, 6], 3)
    assert (used.tolist(), ends.dtype) == ([2, 3], torch.int32)
    assert tokens.equal(bert_padding.index_first_axis(x.flatten(0, 1).cuda(), indices))
    lengths = torch.tensor([[1, 2, 0, 0], [4, 0, 0, 0]]).cuda()
    _, indices, ends, longest = bert_padding.unpad_input_for_concatenated_sequences(
        x.cuda(), lengths
    )
    assert (indices.tolist(), ends.tolist(), longest) == ([0, 1, 2, 4, 5, 6, 7], [0, 1, 3, 7], 4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_norms_with_a_residual_and_the_activation(dtype):
    from flash_attn.ops.activations import swiglu
    from flash_attn.ops.triton import layer_norm as flash

    x, residual, weight, bias = (torch.randn(s).to(dtype) for s in ((3, 8), (3, 8), 8, 8))
    rows = torch.rand(3)
    assert_agrees(
        lambda *t: torch.stack(flash.layer_norm_fn(*t, rowscale=rows.cuda(), prenorm=True)),
        lambda x, w, b, r: torch.stack(
            (F.layer_norm(s := x * rows[:, None] + r, [8], w, b, 1e-6), s)
        ),
        *(x, weight, bias, residual),
    )
    assert_agrees(
        lambda *t: flash.rms_norm_fn(*t, eps=0.1, zero_centered_weight=True),
        lambda x, w, b: F.rms_norm(x, [8], w + 1, 0.1) + b,
        *(x, weight, bias),
    )
    norm = flash.RMSNorm(8, dropout_p=0.5, device="cuda").eval()
    assert_agrees(norm, lambda x, r: F.rms_norm(x + r, [8], eps=1e-5), x, residual)
    assert norm(x.cuda(), prenorm=True, residual_in_fp32=True)[1].dtype == torch.float32
    assert_agrees(swiglu, lambda x, y: x * x.sigmoid() * y, x, residual)
    with pytest.raises(NotImplementedError, match="`x1`"):
        flash.rms_norm_fn(x, weight, None, x1=x)


def test_cross_entropy():
    from flash_attn.losses.cross_entropy import CrossEntropyLoss

    logits, labels = torch.randn(3, 7), torch.tensor([6, -1, 2])
    options = {"label_smoothing": 0.1, "logit_scale": 0.5, "lse_square_scale": 0.3}

    def formula(logits):
        kept = logits[[0, 2]] * 0.5
        lse = kept.exp().sum(-1).log()
        return (lse - 0.9 * kept[[0, 1], [6, 2]] - 0.1 * kept.mean(-1) + 0.3 * lse**2).mean()

    assert_agrees(lambda x: CrossEntropyLoss(-1, **options)(x, labels.cuda()), formula, logits)
    each = CrossEntropyLoss(-1, "none", return_z_loss=True, **options)
    z_loss = 0.3 * (logits / 2).logsumexp(-1) ** 2 * (labels >= 0)
    torch.testing.assert_close(each(logits.cuda(), labels.cuda())[1].cpu(), z_loss)
