"""The ways to make a call of an aten op. Each returns NotImplemented, having changed nothing, if
it turns out not to suit the call.
"""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from . import plans
from .plans import Plan

_Change = Callable[[torch.Tensor], torch.Tensor]

# Batch norms update these without declaring it.
_WRITTEN_IN_SECRET = "running_mean", "running_var"
# The scalars that an op puts among its elements.
_FILLERS = "value", "other", "fill_value"


class Call:
    def __init__(self, op: Any, args: Any, kwargs: dict[str, Any]) -> None:
        self.op, self.schema = op, op._schema
        self.values = {a.name: a.default_value for a in self.schema.arguments}
        self.values |= dict(zip(self.values, args, strict=False)) | kwargs
        self._positional, self._keywords = list(self.values)[: len(args)], list(kwargs)
        self.outs = [a.name for a in self.schema.arguments if a.is_out]
        self.written = [
            a.name
            for a in self.schema.arguments
            if (a.alias_info and a.alias_info.is_write) or a.name in _WRITTEN_IN_SECRET
        ]

    def tensors(self, names: Iterable[str] | None = None) -> list[torch.Tensor]:
        return plans.tensors_in([self.values[n] for n in (self.values if names is None else names)])

    def staged(self, names: Iterable[str] | None, change: _Change) -> dict[str, Any]:
        """The arguments, with the tensors of some changed."""
        chosen = self.values if names is None else names
        return self.values | {name: _mapped(change, self.values[name]) for name in chosen}

    def run(self, values: dict[str, Any], instead: Callable[..., Any] | None = None) -> Any:
        keywords = {name: values[name] for name in self._keywords}
        return (instead or self.op)(*(values[name] for name in self._positional), **keywords)

    def finish(self, staged: dict[str, Any], result: Any, restore: _Change) -> Any:
        """Write what the op wrote into the caller's tensors, and make the caller's result."""
        originals = {}
        for name in self.written:
            for own, used in zip(self.tensors([name]), plans.tensors_in(staged[name]), strict=True):
                originals[id(used)] = own
                if used is not own:
                    _write(own, restore(used))
        return _mapped(lambda t: originals[id(t)] if id(t) in originals else restore(t), result)


def _mapped(change: _Change, value: Any) -> Any:
    if isinstance(value, list | tuple):
        items = [_mapped(change, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return change(value) if isinstance(value, torch.Tensor) else value


def _write(target: torch.Tensor, source: torch.Tensor) -> None:
    if target.shape != source.shape:
        target.resize_(source.shape)
    target.copy_(source)


def _rehearsal(call: Call) -> Any:
    """PyTorch's result without its values. NotImplemented if it needs them, or refuses the call."""

    def hollow(t: torch.Tensor) -> torch.Tensor:
        is_scalar = t.dim() == 0 and not plans.is_npu(t)
        shape, strides = t.shape, t.stride()
        return t if is_scalar else torch.empty_strided(shape, strides, dtype=t.dtype, device="meta")

    values = call.staged(None, hollow)
    try:
        return call.run(values | {"generator": None})
    except Exception:
        return NotImplemented


def _widen(call: Call, plan: Plan) -> Any:
    if (expected := _rehearsal(call)) is NotImplemented:
        return NotImplemented
    narrower, (wider,) = plans.dtypes_in(plan["narrower"]), plans.dtypes_in(plan["wider"])
    staged = call.staged(plan["operands"], lambda t: t.to(wider) if t.dtype in narrower else t)
    try:
        wide = call.run(staged)
    except torch.cuda.OutOfMemoryError:
        raise
    except RuntimeError:  # as where the dtype of out= no longer fits
        return NotImplemented
    result = call.finish(staged, wide, lambda t: t)
    inputs = call.tensors(set(plan["operands"] or ()) - set(call.outs))
    if torch.Tag.pointwise in call.op.tags and any(t.dim() and t.dtype is wider for t in inputs):
        return result  # promotion gives the same, which not every meta kernel knows
    dtypes = (tensor.dtype for tensor in plans.tensors_in(expected))
    return _mapped(lambda t: t.to(next(dtypes)), result)


def _in_parts(call: Call, plan: Plan) -> Any:
    if call.op is torch.ops.aten.copy_.default:
        return _copy_parts(*call.tensors())
    if isinstance(call.values.get("alpha"), complex):
        return NotImplemented
    pairs = []
    for index, part in enumerate(("real", "imag")):

        def take(t: torch.Tensor, index: int = index) -> torch.Tensor:
            return torch.view_as_real(t.resolve_conj()).select(-1, index).clone()

        values = call.staged(plan["operands"], take)
        for name in _FILLERS:
            if isinstance(values.get(name), int | float | complex):
                values[name] = getattr(complex(values[name]), part)
        pairs.append((values, call.run(values)))
    (real_values, real), (imaginary_values, imaginary) = pairs
    imaginary_of = {
        id(one): other
        for one, other in zip(
            plans.tensors_in([real, *(real_values[name] for name in call.written)]),
            plans.tensors_in([imaginary, *(imaginary_values[name] for name in call.written)]),
            strict=True,
        )
    }
    return call.finish(real_values, real, lambda t: torch.complex(t, imaginary_of[id(t)]))


def _copy_parts(target: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    """Through views of what is stored, since resolving a conjugate is itself a copy."""
    to, of = (torch.view_as_real(t.conj() if t.is_conj() else t) for t in (target, source))
    to.copy_(of)
    if target.is_conj() != source.is_conj():
        to.select(-1, 1).neg_()
    return target


def _fold(call: Call, _: Plan) -> Any:
    if call.op is torch.ops.aten.copy_.default:
        target, source = call.tensors()
        _copy_folded(target, source.expand(target.shape))
        return target
    if call.op.overloadpacket is torch.ops.aten.matmul:
        # PyTorch's own joins the batch's dimensions.
        composite = torch._C.DispatchKey.CompositeImplicitAutograd
        return call.run(call.values, functools.partial(call.op._op_dk, composite))
    inputs = call.tensors(name for name in call.values if name not in call.outs)
    shape = torch.broadcast_tensors(*inputs)[0].shape
    if any(t.shape != shape for t in call.tensors(set(call.written) - set(call.outs))):
        return NotImplemented  # PyTorch refuses that

    def flat(t: torch.Tensor) -> torch.Tensor:
        if t.dim() == 0:
            return t
        copy = t.new_empty(shape)
        _copy_folded(copy, t.expand(shape))
        return copy.view(-1)

    staged = call.staged([name for name in call.values if name not in call.outs], flat)
    staged |= {name: _mapped(lambda t: t.new_empty(0), staged[name]) for name in call.outs}
    return call.finish(staged, call.run(staged), lambda t: t.view(shape))


def _copy_folded(target: torch.Tensor, source: torch.Tensor, most: int = 8) -> None:
    """Join the dimensions that are one run in both, then go along the shortest while need be."""
    dims: list[tuple[int, int, int]] = []
    for size, to, of in zip(target.shape, target.stride(), source.stride(), strict=True):
        if dims and dims[-1][1:] == (size * to, size * of):
            dims[-1] = (dims[-1][0] * size, to, of)
        elif size != 1:
            dims.append((size, to, of))
    sizes = [dim[0] for dim in dims]
    target = target.as_strided(sizes, [dim[1] for dim in dims])
    source = source.as_strided(sizes, [dim[2] for dim in dims])
    if len(sizes) <= most:
        target.copy_(source)
        return
    shortest = sizes.index(min(sizes))
    for pair in zip(target.unbind(shortest), source.unbind(shortest), strict=True):
        _copy_folded(*pair)


def _unscale(call: Call, _: Plan) -> Any:
    scale, overflow = call.values["grad_scale"], call.values["found_inf"]
    if overflow is not None and overflow.item() == 1:
        return None
    if scale is not None:
        # As a tensor it would be cast to the gradients' dtype, and float16 cannot hold 65,536.
        torch._foreach_div_(call.values["grads"], scale.item())
    return call.run(call.values | {"grad_scale": None, "found_inf": None})


def _on_cpu(call: Call, _: Plan) -> Any:
    devices = {tensor.device for tensor in call.tensors() if plans.is_npu(tensor)}
    strays = [
        name
        for name in call.values
        if name != "indices" and any(t.dim() and not plans.is_npu(t) for t in call.tensors([name]))
    ]
    if len(devices) != 1 or strays:
        return NotImplemented  # so that the device refuses it, as CUDA does
    (device,) = devices
    staged = call.staged(None, lambda t: t.cpu())
    if staged.get("device") is not None:
        staged["device"] = torch.device("cpu")
    try:
        with _drawing_from_the_card(call, staged, device):
            result = call.run(staged)
    except RuntimeError as error:
        if isinstance(error, NotImplementedError) or "not implemented for" in str(error):
            return NotImplemented
        raise
    # These go straight from the host into the caller's tensors, which takes no kernel.
    written = {id(t) for t in plans.tensors_in([staged[name] for name in call.written])}
    return call.finish(staged, result, lambda t: t if id(t) in written else t.to(device))


@contextlib.contextmanager
def _drawing_from_the_card(call: Call, staged: dict[str, Any], device: Any) -> Iterator[None]:
    """Random numbers follow the card's seed, and leave the CPU's generator as it was."""
    if torch.Tag.nondeterministic_seeded not in call.op.tags:
        yield
        return
    drawn = torch.empty((), dtype=torch.int64, device=device)
    seed = int(drawn.random_(2**31 - 1, generator=staged.get("generator")))
    staged["generator"] = None
    state = torch.default_generator.get_state()
    torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        torch.default_generator.set_state(state)


BY_NAME: dict[str, Callable[[Call, Plan], Any]] = {
    "widen": _widen,
    "parts": _in_parts,
    "fold": _fold,
    "unscale": _unscale,
    "cpu": _on_cpu,
}
