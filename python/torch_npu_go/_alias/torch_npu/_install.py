"""What importing `torch_npu` adds to torch, once the device is registered."""

import torch


def install() -> None:
    torch.version.cann = "not known"  # type: ignore[attr-defined]
