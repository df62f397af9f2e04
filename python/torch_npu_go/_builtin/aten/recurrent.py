"""One step of an LSTM or a GRU, after its two matrix products."""

from collections.abc import Callable

import torch
from torch import Tensor


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    return gates if bias is None else gates + bias


def _lstm_cell(
    input_gates: Tensor,
    hidden_gates: Tensor,
    cx: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    gates = _biased(input_gates, input_bias) + _biased(hidden_gates, hidden_bias)
    admit, keep, candidate, emit = gates.chunk(4, 1)
    admit, keep, candidate, emit = admit.sigmoid(), keep.sigmoid(), candidate.tanh(), emit.sigmoid()
    cy = keep * cx + admit * candidate
    return emit * cy.tanh(), cy, torch.cat((admit, keep, candidate, emit), 1)


def _lstm_cell_backward(
    grad_hy: Tensor | None,
    grad_cy: Tensor | None,
    cx: Tensor,
    cy: Tensor,
    workspace: Tensor,
    has_bias: bool,
) -> tuple[Tensor, Tensor, Tensor | None]:
    admit, keep, candidate, emit = workspace.chunk(4, 1)
    if grad_hy is None:
        grad_hy = torch.zeros_like(cy)
    squashed = cy.tanh()
    grad_cell = grad_hy * emit * (1 - squashed * squashed)
    if grad_cy is not None:
        grad_cell += grad_cy
    grad_gates = torch.cat(
        (
            grad_cell * candidate * admit * (1 - admit),
            grad_cell * cx * keep * (1 - keep),
            grad_cell * admit * (1 - candidate * candidate),
            grad_hy * squashed * emit * (1 - emit),
        ),
        1,
    )
    return grad_gates, grad_cell * keep, grad_gates.sum(0) if has_bias else None


def _gru_cell(
    input_gates: Tensor,
    hidden_gates: Tensor,
    hx: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    input_reset, input_keep, input_new = _biased(input_gates, input_bias).chunk(3, 1)
    hidden_reset, hidden_keep, hidden_new = _biased(hidden_gates, hidden_bias).chunk(3, 1)
    reset = (input_reset + hidden_reset).sigmoid()
    keep = (input_keep + hidden_keep).sigmoid()
    new = (input_new + reset * hidden_new).tanh()
    workspace = torch.cat((reset, keep, new, hx.to(new.dtype), hidden_new), 1)
    return new + keep * (hx - new), workspace


def _gru_cell_backward(
    grad_hy: Tensor, workspace: Tensor, has_bias: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor | None, Tensor | None]:
    reset, keep, new, hx, hidden_new = workspace.chunk(5, 1)
    grad_new = grad_hy * (1 - keep) * (1 - new * new)
    grad_keep = grad_hy * (hx - new) * keep * (1 - keep)
    grad_reset = grad_new * hidden_new * reset * (1 - reset)
    grad_input = torch.cat((grad_reset, grad_keep, grad_new), 1)
    grad_hidden = torch.cat((grad_reset, grad_keep, grad_new * reset), 1)
    if not has_bias:
        return grad_input, grad_hidden, grad_hy * keep, None, None
    return grad_input, grad_hidden, grad_hy * keep, grad_input.sum(0), grad_hidden.sum(0)


KERNELS: dict[str, Callable[..., object]] = {
    "_thnn_fused_lstm_cell": _lstm_cell,
    "_thnn_fused_lstm_cell_backward_impl": _lstm_cell_backward,
    "_thnn_fused_gru_cell": _gru_cell,
    "_thnn_fused_gru_cell_backward": _gru_cell_backward,
}
