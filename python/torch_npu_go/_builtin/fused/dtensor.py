"""Lets DTensors through the fused operators and `scaled_dot_product_attention`.

A call runs on each rank's shard where the operator's `splits` allow that, and otherwise on whole
tensors. Importing this imports `torch.distributed.tensor`, which is slow.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.utils._pytree import tree_leaves, tree_map_only

from ..._slot import Slot
from . import registry, ring, sdpa
from .base import Arguments, Split
from .overload import as_tuple, tensors_in, written_arguments

_Splits = Callable[[Arguments], list[Split]]


@contextlib.contextmanager
def handle_ops(handlers: Slot) -> Iterator[None]:
    """The source of a row of the `runtime` patch group."""
    table, added = handlers.get(), []

    def handle(op: Any, splits: _Splits) -> None:
        if op not in table:
            table[op] = functools.partial(_run_on_shards, splits)
            added.append(op)

    stop = registry.for_each_kernel(lambda overload: handle(overload.op, overload.operator.splits))
    try:
        for op in (*ring.OPS, sdpa.FORWARD, sdpa.BACKWARD):
            handle(op, sdpa.splits)
        yield
    finally:
        stop()
        for op in added:
            table.pop(op, None)


def _run_on_shards(splits: _Splits, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    defaults = {argument.name: argument.default_value for argument in op._schema.arguments}
    given = dict(zip(defaults, args, strict=False)) | kwargs
    first = next(value for value in tree_leaves(given) if isinstance(value, DTensor))
    mesh = first.device_mesh
    if op is sdpa.FORWARD and given["is_causal"] and ring.is_active():
        # Gathering would not do, since the ranks hold the tokens out of order.
        raise NotImplementedError(
            "context_parallel takes is_causal here only with no dropout and one head size"
        )
    if op in ring.OPS and ring.is_active():
        return _wrapped(ring.run(op, mesh, given), mesh, lambda _: first.placements)

    chosen = _choose(splits(Arguments(**defaults | given)), given, mesh)
    wholes = None
    if any(split and split.uneven for split in chosen):  # shards do not tell the whole's shape
        wholes = as_tuple(op(**tree_map_only(Tensor, _on_meta, given)))
    local = {name: _shards(op, name, value, chosen, mesh) for name, value in given.items()}
    for split, ranks in zip(chosen, mesh.shape, strict=True):
        if split and split.counter:
            local[split.counter] //= ranks
    result = op(**local)
    for name in written_arguments(op):
        pairs = zip(tensors_in([given.get(name)]), tensors_in([local.get(name)]), strict=True)
        for whole, shard in pairs:
            _write_back(whole, shard, _wanted(name, chosen))
    return _wrapped(result, mesh, lambda i: [_placed(split, i) for split in chosen], wholes)


def _choose(splits: list[Split], given: dict[str, Any], mesh: DeviceMesh) -> list[Split | None]:
    """For each dimension of the mesh, the split that the main input already has, if it fits."""
    chosen: list[Split | None] = []
    for axis in range(mesh.ndim):
        found = None
        for split in splits:
            name, dim = next(iter(split.inputs.items()))
            main = tensors_in([given[name]])[0]
            parts = mesh.size(axis)
            for earlier, other in enumerate(chosen):
                parts *= mesh.size(earlier) if other is split else 1
            if (
                isinstance(main, DTensor)
                and type(placement := main.placements[axis]) is Shard
                and placement.is_shard(dim)
                and (split.uneven or _divides(parts, split, given))
            ):
                found = split
        chosen.append(found)
    return chosen


def _divides(parts: int, split: Split, given: dict[str, Any]) -> bool:
    sizes = [given[name].shape[dim] for name, dim in split.inputs.items()]
    return all(size % parts == 0 for size in (*sizes, split.units))


def _on_meta(tensor: Tensor) -> Tensor:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


def _wanted(name: str, chosen: list[Split | None]) -> tuple[Placement, ...]:
    return tuple(
        Shard(split.inputs[name]) if split and name in split.inputs else Replicate()
        for split in chosen
    )


def _shards(op: Any, name: str, value: Any, chosen: list[Split | None], mesh: DeviceMesh) -> Any:
    wanted = _wanted(name, chosen)

    def shard(tensor: Any) -> Any:
        if not isinstance(tensor, DTensor):
            if tensor.requires_grad or name in written_arguments(op):
                why = "needs a gradient" if tensor.requires_grad else "is updated in place"
                raise RuntimeError(
                    f"{op}: got mixed torch.Tensor and DTensor, and {name} {why}; "
                    "make it a DTensor too"
                )
            if not any(placement.is_shard() for placement in wanted):
                return tensor
            tensor = DTensor.from_local(tensor, mesh, run_check=False)
        return tensor.detach().redistribute(mesh, wanted)._local_tensor

    return tree_map_only(Tensor, shard, value)


def _write_back(whole: Any, shard: Tensor, placements: tuple[Placement, ...]) -> None:
    """The kernel changed a copy, unless `whole` was already laid out as it needed."""
    if placements != tuple(whole.placements):
        mesh = whole.device_mesh
        changed = _from_shard(shard, mesh, placements, whole)
        whole._local_tensor.copy_(changed.redistribute(mesh, whole.placements)._local_tensor)


def _placed(split: Split | None, index: int) -> Placement:
    place = split.outputs[index] if split and index < len(split.outputs) else None
    if split is None or place is None:
        return Replicate()
    if isinstance(place, int):
        return Shard(place)
    return Shard(split.inputs[place]) if place in split.inputs else Partial()


def _from_shard(
    shard: Tensor, mesh: DeviceMesh, placements: Sequence[Placement], whole: Tensor | None
) -> DTensor:
    layout: Any = {} if whole is None else {"shape": whole.shape, "stride": whole.stride()}
    return DTensor.from_local(shard, mesh, placements, run_check=False, **layout)


def _wrapped(
    result: Any,
    mesh: DeviceMesh,
    placements_of: Callable[[int], Sequence[Placement]],
    wholes: tuple[Any, ...] | None = None,
) -> Any:
    def wrap(index: int, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        return _from_shard(value, mesh, placements_of(index), wholes[index] if wholes else None)

    if isinstance(result, tuple | list):
        return type(result)(wrap(index, value) for index, value in enumerate(result))
    return wrap(0, result)
