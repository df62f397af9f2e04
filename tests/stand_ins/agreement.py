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
