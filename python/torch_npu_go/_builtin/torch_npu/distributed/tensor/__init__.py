"""Lets DTensors through the fused operators and `scaled_dot_product_attention`.

A call runs on each rank's shard where `_splits` allows that, and otherwise on whole tensors. It is
imported with `torch.distributed.tensor`.
"""

from types import SimpleNamespace
from typing import Any

from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.utils._pytree import tree_leaves, tree_map_only

from torch_npu_go._builtin.fused import registry

from . import _ring
from ._splits import Split, splits_of

__all__: list[str] = []


def _run_on_shards(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    defaults = {argument.name: argument.default_value for argument in op._schema.arguments}
    given = dict(zip(defaults, args, strict=False)) | kwargs
    first = next(value for value in tree_leaves(given) if isinstance(value, DTensor))
    mesh = first.device_mesh
    if _ring.applies(op):
        return _wrapped(_ring.run(op, mesh, given), mesh, lambda _: first.placements)

    chosen = _choose(splits_of(op, SimpleNamespace(**defaults | given)), given, mesh)
    local = {name: _shards(op, name, value, chosen, mesh) for name, value in given.items()}
    for split, ranks in zip(chosen, mesh.shape, strict=True):
        if split and split.counter:
            local[split.counter] //= ranks
    return _wrapped(op(**local), mesh, lambda index: [_placed(split, index) for split in chosen])


def _choose(splits: list[Split], given: dict[str, Any], mesh: DeviceMesh) -> list[Split | None]:
    """For each dimension of the mesh, the split that the main input already has, if it is even."""
    chosen: list[Split | None] = []
    for axis in range(mesh.ndim):
        found = None
        for split in splits:
            main, dim = next(iter(split.inputs.items()))
            parts = mesh.size(axis)
            for earlier, other in enumerate(chosen):
                parts *= mesh.size(earlier) if other is split else 1
            sizes = [given[name].shape[at] for name, at in split.inputs.items()]
            if (
                isinstance(given[main], DTensor)
                and type(placement := given[main].placements[axis]) is Shard
                and placement.is_shard(dim)
                and all(size % parts == 0 for size in (*sizes, split.units))
            ):
                found = split
        chosen.append(found)
    return chosen


def _shards(op: Any, name: str, value: Any, chosen: list[Split | None], mesh: DeviceMesh) -> Any:
    wanted = [
        Shard(split.inputs[name]) if split and name in split.inputs else Replicate()
        for split in chosen
    ]

    def shard(tensor: Any) -> Any:
        if not isinstance(tensor, DTensor):
            if tensor.requires_grad:
                raise RuntimeError(
                    f"{op}: got mixed torch.Tensor and DTensor, and {name} needs a gradient; "
                    "make it a DTensor too"
                )
            if not any(placement.is_shard() for placement in wanted):
                return tensor
            tensor = DTensor.from_local(tensor, mesh, run_check=False)
        return tensor.detach().redistribute(mesh, wanted)._local_tensor

    return tree_map_only(Tensor, shard, value)


def _placed(split: Split | None, index: int) -> Placement:
    place = split.outputs[index] if split and index < len(split.outputs) else None
    if split is None or place is None:
        return Replicate()
    if isinstance(place, int):
        return Shard(place)
    return Shard(split.inputs[place]) if place in split.inputs else Partial()


def _wrapped(result: Any, mesh: DeviceMesh, placements_of: Any) -> Any:
    def wrap(index: int, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        return DTensor.from_local(value, mesh, placements_of(index), run_check=False)

    if isinstance(result, Tensor):
        return wrap(0, result)
    return type(result)(wrap(index, value) for index, value in enumerate(result))


_handlers: Any = DTensor._op_dispatcher._custom_op_handlers
for _op in (*registry.opaque_overloads(), *_ring.OPS):
    _handlers.setdefault(_op, _run_on_shards)
