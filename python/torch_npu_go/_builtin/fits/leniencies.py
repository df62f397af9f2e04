"""Reports the calls that torch's own functions take, and the vendor's replacements do not."""

from collections.abc import Callable
from typing import Any

import torch

from ..bridge import findings


def module_npu(original: Callable[..., Any]) -> Callable[..., Any]:
    def npu(self: torch.nn.Module, device: Any = None) -> Any:
        if isinstance(device, str | torch.device):
            findings.judge("torch_npu:module_npu_by_name")
        elif isinstance(device, int) and device != torch.npu.current_device():  # type: ignore[attr-defined]
            findings.judge("torch_npu:module_npu_to_another_card")
        return original(self, device)

    return npu


def gather(original: Callable[..., Any]) -> Callable[..., Any]:
    def gather(*args: Any, **kwargs: Any) -> Any:
        if "group_dst" in kwargs or len(args) > 5:
            findings.judge("torch_npu:gather_group_dst")
        return original(*args, **kwargs)

    return gather
