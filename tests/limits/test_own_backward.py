"""Where the vendor has its own backward formula, the parts of PyTorch's are not judged."""

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

import torch_npu_go  # noqa: F401
from support.fresh import fresh


def window(x):
    return torch.hann_window(4).to(x.device)


FORMULAS = [
    lambda x: x.renorm(2, 0, 0.5),
    lambda x: x.clone().renorm_(1, 1, 0.5),
    lambda x: checkpoint(torch.renorm, x, 2, 0, 0.5, use_reentrant=False),
    lambda x: torch.view_as_real(x.stft(4, window=window(x), center=False, return_complex=True)),
    lambda x: torch.fft.irfft(torch.fft.rfft(x)),
    lambda x: torch.cdist(x, x + 1),
    lambda x: F.kl_div(x.log_softmax(1), x.softmax(0), reduction="batchmean"),
    lambda x: F.l1_loss(x, x * 2),
    lambda x: F.binary_cross_entropy_with_logits(x, x.detach().sigmoid()),
    lambda x: x.repeat_interleave(2, 0),
    # The vendor's formulas for these call the same kernels, which a card has.
    lambda x: x.gather(0, torch.tensor([[1, 0, 2, 2]]).to(x.device)),
    lambda x: torch.inverse(x @ x.T + torch.eye(4).to(x.device)),
    lambda x: torch.linalg.cholesky(x @ x.T + torch.eye(4).to(x.device)),
]


def gradient(formula, x):
    return torch.autograd.grad(formula(x.requires_grad_()).sin().sum(), x)[0]


class InDoubles(torch.autograd.Function):
    """Its backward pass makes a call that a card refuses."""

    @staticmethod
    def forward(_, x):
        return x.clone()

    @staticmethod
    def backward(_, grad):
        return grad * torch.ones_like(grad, dtype=torch.float64).tanh().float()


@fresh(TORCH_NPU_GO_STRICT="1")
def test_those_formulas_pass_in_strict_mode_and_their_neighbours_are_judged():
    x = torch.randn(4, 4, generator=torch.Generator().manual_seed(0))
    for formula in FORMULAS:
        torch.testing.assert_close(gradient(formula, x.npu()).cpu(), gradient(formula, x.clone()))
    for neighbours in (
        lambda x: InDoubles.apply(x).renorm(2, 0, 0.5),
        lambda x: InDoubles.apply(x.renorm(2, 0, 0.5)),
        lambda x: F.l1_loss(InDoubles.apply(x), x),
        lambda x: InDoubles.apply(F.l1_loss(x, x * 2)),
    ):
        with pytest.raises(RuntimeError, match="DT_DOUBLE"):
            gradient(neighbours, x.npu())
