"""The norms, the loss and the activation that every installation of flash_attn has."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from . import norms
from .arguments import refuse


def layer_norm_fn(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None = None,
    x1: Tensor | None = None,
    weight1: Tensor | None = None,
    bias1: Tensor | None = None,
    eps: float = 1e-6,
    dropout_p: float = 0.0,
    rowscale: Tensor | None = None,
    prenorm: bool = False,
    residual_in_fp32: bool = False,
    zero_centered_weight: bool = False,
    is_rms_norm: bool = False,
    return_dropout_mask: bool = False,
    out_dtype: torch.dtype | None = None,
    out: Tensor | None = None,
    residual_out: Tensor | None = None,
) -> Tensor | tuple[Tensor, Tensor]:
    """The norm of `dropout(x * rowscale) + residual`, and with `prenorm` that sum too."""
    tensors = {"x1": x1, "weight1": weight1, "bias1": bias1, "out": out}
    refuse(
        "flash_attn's layer_norm_fn",
        "Compose it of PyTorch's ops.",
        **{name: tensor is not None for name, tensor in tensors.items()},
        residual_out=residual_out is not None,
        return_dropout_mask=return_dropout_mask,
    )
    total = x.float() if rowscale is None else x.float() * rowscale.reshape(*x.shape[:-1], 1)
    total = F.dropout(total, dropout_p)
    total = total if residual is None else total + residual
    weight = weight.float() + 1 if zero_centered_weight else weight
    if is_rms_norm:
        normed = norms.rms_norm(total, weight, x.shape[-1:], eps)
        normed = normed if bias is None else normed + bias
    else:
        normed = norms.layer_norm(total, weight, bias, x.shape[-1:], eps)
    normed = normed.to(out_dtype or x.dtype)
    if not prenorm:
        return normed
    if residual is None:
        return normed, total if residual_in_fp32 else total.to(x.dtype)
    return normed, total.to(residual.dtype)


def rms_norm_fn(
    x: Tensor, weight: Tensor, bias: Tensor | None, *args: Any, **kwargs: Any
) -> Tensor | tuple[Tensor, Tensor]:
    """It has the parameters of `layer_norm_fn`. Those after `is_rms_norm` go by name."""
    return layer_norm_fn(x, weight, bias, *args, **{**kwargs, "is_rms_norm": True})


class RMSNorm(torch.nn.Module):
    def __init__(
        self,
        hidden_size: int,
        eps: float = 1e-5,
        dropout_p: float = 0.0,
        zero_centered_weight: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.eps, self.zero_centered_weight = eps, zero_centered_weight
        self.drop = torch.nn.Dropout(dropout_p) if dropout_p else None
        self.weight = torch.nn.Parameter(torch.empty(hidden_size, device=device, dtype=dtype))
        self.register_parameter("bias", None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        torch.nn.init.constant_(self.weight, 0.0 if self.zero_centered_weight else 1.0)

    def forward(
        self,
        x: Tensor,
        residual: Tensor | None = None,
        prenorm: bool = False,
        residual_in_fp32: bool = False,
    ) -> Tensor | tuple[Tensor, Tensor]:
        return rms_norm_fn(
            *(x, self.weight, None, residual),
            eps=self.eps,
            dropout_p=self.drop.p if self.drop is not None and self.training else 0.0,
            prenorm=prenorm,
            residual_in_fp32=residual_in_fp32,
            zero_centered_weight=self.zero_centered_weight,
        )


def cross_entropy_loss(
    logits: Tensor,
    labels: Tensor,
    precomputed_lse: Tensor | None = None,
    label_smoothing: float = 0.0,
    logit_scale: float = 1.0,
    lse_square_scale: float = 0.0,
    ignore_index: int = -100,
    inplace_backward: bool = False,
    process_group: Any = None,
) -> tuple[Tensor, Tensor]:
    """Each row's loss in float32, and the part of it that is the z-loss.

    `precomputed_lse` and `inplace_backward` save time and memory, and change no result.
    """
    refuse(
        "flash_attn's cross_entropy_loss",
        "Gather the logits first.",
        process_group=process_group is not None and process_group.size() > 1,
    )
    scaled = logits.float() if logit_scale == 1 else logits.float() * logit_scale
    loss = F.cross_entropy(
        scaled,
        labels.long(),
        ignore_index=ignore_index,
        reduction="none",
        label_smoothing=label_smoothing,
    )
    if not lse_square_scale:
        return loss, torch.zeros_like(loss)
    z_loss = scaled.logsumexp(-1).square().masked_fill(labels == ignore_index, 0) * lse_square_scale
    return loss + z_loss, z_loss.detach()


class CrossEntropyLoss(torch.nn.Module):
    def __init__(
        self,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
        logit_scale: float = 1.0,
        lse_square_scale: float = 0.0,
        inplace_backward: bool = False,
        process_group: Any = None,
        return_z_loss: bool = False,
    ) -> None:
        super().__init__()
        if reduction not in ("mean", "sum", "none"):
            raise ValueError(f"reduction is {reduction!r}, and must be 'mean', 'sum' or 'none'")
        self.ignore_index, self.reduction = ignore_index, reduction
        self.label_smoothing, self.logit_scale = label_smoothing, logit_scale
        self.lse_square_scale, self.return_z_loss = lse_square_scale, return_z_loss
        self.inplace_backward, self.process_group = inplace_backward, process_group

    def forward(
        self, input: Tensor, target: Tensor, precomputed_lse: Tensor | None = None
    ) -> Tensor | tuple[Tensor, ...]:
        losses: tuple[Tensor, ...] = cross_entropy_loss(
            input,
            target,
            label_smoothing=self.label_smoothing,
            logit_scale=self.logit_scale,
            lse_square_scale=self.lse_square_scale,
            ignore_index=self.ignore_index,
            process_group=self.process_group,
        )
        if self.reduction != "none":
            count = (target != self.ignore_index).sum() if self.reduction == "mean" else 1
            losses = tuple(loss.sum() / count for loss in losses)
        return losses if self.return_z_loss else losses[0]


def swiglu(x: Tensor, y: Tensor) -> Tensor:
    return F.silu(x) * y
