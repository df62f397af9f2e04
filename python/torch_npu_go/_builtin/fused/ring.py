"""torch's `context_parallel`, which knows CUDA's attention kernels and not the one used here."""

import importlib
from typing import Any

import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor
from torch.utils._pytree import tree_map_only

_aten = torch.ops.aten
OPS = FORWARD, BACKWARD = (
    _aten._scaled_dot_product_flash_attention_for_cpu.default,
    _aten._scaled_dot_product_flash_attention_for_cpu_backward.default,
)
_SEQUENCE = 2


def is_active() -> bool:
    """Inside `context_parallel`, torch has a handler of its own for CUDA's kernel."""
    handlers = DTensor._op_dispatcher._custom_op_handlers
    return _aten._scaled_dot_product_flash_attention.default in handlers


def run(op: Any, mesh: DeviceMesh, given: dict[str, Any]) -> Any:
    if given.get("attn_mask") is not None:
        raise NotImplementedError("context_parallel takes no attn_mask here; use is_causal")
    handlers = DTensor._op_dispatcher._custom_op_handlers
    home = handlers[_aten._scaled_dot_product_flash_attention.default].__module__
    ring = importlib.import_module(home)
    # Older versions take the mesh.
    among = mesh if "mesh" in ring._templated_ring_attention.__annotations__ else mesh.get_group()
    local = tree_map_only(DTensor, lambda tensor: tensor._local_tensor, given)
    if op is FORWARD:
        return ring._templated_ring_attention(among, _SEQUENCE, op, **local)
    return ring._templated_ring_attention_backward(
        among, _SEQUENCE, op, grad_out_name="grad_out", **local
    )
