"""Loss scaling: torch's scaler, with the vendor's arguments and its static mode."""

import inspect
import warnings
from typing import TYPE_CHECKING, Any

import torch

from torch_npu_go._builtin.bridge import findings
from torch_npu_go._compat import ON_TORCH_2_0

from ..._error_code import ErrCode, pta_error
from .._overflow import clear_npu_overflow_flag, get_npu_overflow_flag
from .common import amp_definitely_not_available

if TYPE_CHECKING or not ON_TORCH_2_0:
    from torch.amp.grad_scaler import GradScaler as _TorchGradScaler
    from torch.amp.grad_scaler import OptState
else:
    from torch.cuda.amp.grad_scaler import GradScaler as _TorchGradScaler
    from torch.cuda.amp.grad_scaler import OptState

__all__ = ["GradScaler", "OptState"]


class GradScaler(_TorchGradScaler):
    """`torch.amp.GradScaler("npu")`. With `dynamic=False` it keeps its scale and skips no step."""

    get_npu_overflow_flag = staticmethod(get_npu_overflow_flag)
    clear_npu_overflow_flag = staticmethod(clear_npu_overflow_flag)

    def __init__(
        self,
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        dynamic: bool = True,
        enabled: bool = True,
    ) -> None:
        if enabled and amp_definitely_not_available():
            warnings.warn(
                "GradScaler is enabled, but no NPU is available. Disabling.", stacklevel=2
            )
            enabled = False
        if enabled and growth_factor <= 1.0:
            raise ValueError("The growth factor must be > 1.0." + pta_error(ErrCode.VALUE))
        if enabled and backoff_factor >= 1.0:
            raise ValueError("The backoff factor must be < 1.0." + pta_error(ErrCode.VALUE))
        _TorchGradScaler.__init__(
            self, "npu", init_scale, growth_factor, backoff_factor, growth_interval, enabled
        )
        self._dynamic = dynamic

    def scale(self, outputs: Any) -> Any:
        if self._enabled and isinstance(outputs, torch.Tensor) and outputs.device.type != "npu":
            raise ValueError("Device type of outputs should be npu." + pta_error(ErrCode.VALUE))
        return super().scale(outputs)

    def step(self, optimizer: torch.optim.Optimizer, *args: Any, **kwargs: Any) -> float | None:
        if self._enabled and getattr(optimizer, "_step_supports_amp_scaling", False):
            # The vendor's scaler hands itself to such an optimizer, as torch's once did.
            try:
                inspect.signature(optimizer.step).bind_partial(grad_scaler=self)
            except TypeError:
                findings.judge("torch_npu:grad_scaler_fused")
        return super().step(optimizer, *args, **kwargs)

    def _unscale_grads_(
        self,
        optimizer: torch.optim.Optimizer,
        inv_scale: torch.Tensor,
        found_inf: torch.Tensor,
        allow_fp16: bool,
    ) -> dict[torch.device, torch.Tensor]:
        overflows = super()._unscale_grads_(optimizer, inv_scale, found_inf, allow_fp16)
        if not self._dynamic:
            for overflow in overflows.values():
                overflow.zero_()
        return overflows

    def update(self, new_scale: float | torch.Tensor | None = None) -> None:
        if self._enabled and not self._dynamic and new_scale is None:
            new_scale = self.get_scale()
        super().update(new_scale)

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        return {**state, "dynamic": self._dynamic} if self._enabled else state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        # A checkpoint from CUDA has no such key, and its scaler was dynamic.
        self._dynamic = state_dict.get("dynamic", True)
