"""Compares a function on the card with a formula in float32 on the CPU."""

import torch

TOLERANCE = {torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}


def on_card(*tensors):
    return [tensor.detach().cuda().requires_grad_() for tensor in tensors]


def assert_agrees(ours, formula, *inputs):
    """In the result, which has the dtype of the first input, and in every input's gradient."""
    given, wide = on_card(*inputs), [t.detach().float().requires_grad_() for t in inputs]
    result, expected = ours(*given), formula(*wide)
    assert (result.dtype, result.device.type) == (inputs[0].dtype, "npu")
    upstream = torch.randn(expected.shape).to(result.dtype)
    got = result, *torch.autograd.grad(result, given, upstream.cuda())
    wanted = expected, *torch.autograd.grad(expected, wide, upstream.float())
    tolerance = TOLERANCE[result.dtype]
    got = [tensor.detach().cpu().float() for tensor in got]
    torch.testing.assert_close(got, list(wanted), atol=tolerance, rtol=tolerance)


def seen_keys(queries, keys, left=-1, right=-1, shift=None):
    """Query i is level with key i + shift, and a negative limit is none."""
    shift = keys - queries if shift is None else shift
    rows = [
        [
            (left < 0 or j >= i + shift - left) and (right < 0 or j <= i + shift + right)
            for j in range(keys)
        ]
        for i in range(queries)
    ]
    return torch.tensor(rows, dtype=torch.bool).reshape(queries, keys)


def scores_of(q, k, seen, scale=None, softcap=0.0, bias=0.0):
    k = k.repeat_interleave(q.shape[-2] // k.shape[-2], -2)
    scores = torch.einsum("...qhd,...khd->...hqk", q, k) * (scale or q.shape[-1] ** -0.5)
    scores = softcap * torch.tanh(scores / softcap) if softcap else scores
    return (scores + bias).masked_fill(~seen, -torch.inf)


def attention(q, k, v, seen, **options):
    """On (..., length, heads, size). A query that sees no key gives zeros."""
    weights = scores_of(q, k, seen, **options).exp()
    weights = weights / weights.sum(-1, keepdim=True).clamp(min=1e-15)
    v = v.repeat_interleave(q.shape[-2] // v.shape[-2], -2)
    return torch.einsum("...hqk,...khd->...qhd", weights, v)
