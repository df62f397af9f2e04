"""FSDP's loss scaler, whose default device `torch_npu` makes the NPU."""

from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler

_ShardedGradScaler = ShardedGradScaler

__all__ = ["ShardedGradScaler"]
