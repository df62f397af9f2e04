"""Records a call for autograd, as the kernel that torch generates for a built-in op does."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from .base import Arguments, Backward
from .overload import Overload, as_tuple, tensors_in, untraced

VjpOf = Callable[[Overload], Overload]

# Under torch.func, one call is recorded once for each transform, from the innermost outwards.
_is_recording = ContextVar("is_recording", default=False)


class _Call(NamedTuple):
    overload: Overload
    vjp_of: VjpOf
    a: Arguments
    launch: Callable[[], Any]


@untraced
def record(overload: Overload, vjp_of: VjpOf, /, *args: Any, **kwargs: Any) -> Any:
    operator, a = overload.operator, overload.bind(args, kwargs)
    tensors, records = tensors_in(vars(a).values()), torch.is_grad_enabled()
    if any(tensor.device != tensors[0].device for tensor in tensors[1:]):
        overload.require_one_device(a)

    def launch() -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            result = overload.op(*args, **kwargs)
        for tensor in tensors_in(getattr(a, name) for name in overload.written):
            torch.autograd.graph.increment_version(tensor)
        return result

    returns = overload.op._schema.returns
    may_be_dual = forward_ad._current_level >= 0 and torch._C._is_fwd_grad_enabled()
    if not (returns and (may_be_dual or (records and any(t.requires_grad for t in tensors)))):
        return launch()

    def launch_in_callers_modes() -> Any:
        # A Function turns both off, and the outer transforms of torch.func would record nothing.
        with torch.set_grad_enabled(records), forward_ad._set_fwd_grad_enabled(may_be_dual):
            token = _is_recording.set(True)
            try:
                return launch()
            finally:
                _is_recording.reset(token)

    inputs = [getattr(a, name) for name in operator.differentiable] or tensors
    call = _Call(overload, vjp_of, a, launch_in_callers_modes)
    with enable_single_level_autograd_function():
        outputs = _FusedOp.apply(call, *inputs)  # type: ignore[attr-defined]
    if isinstance(returns[0].type, torch.ListType):
        return list(outputs)
    if operator.differentiable and not _is_recording.get():
        # Only the caller's are detached: a second derivative passes through the saved ones.
        outputs = tuple(
            output if i in operator.differentiable_outputs else _detached(output)
            for i, output in enumerate(outputs)
        )
    return outputs if len(returns) > 1 else outputs[0]


class _FusedOp(torch.autograd.function._SingleLevelFunction):
    """Unlike `register_autograd`, it allows keyword-only tensors, forward mode and torch.func."""

    @staticmethod
    def forward(ctx: Any, call: _Call, *_inputs: Any) -> tuple[Any, ...]:
        outputs, operator = as_tuple(call.launch()), call.overload.operator
        ctx.overload, ctx.vjp_of = call.overload, call.vjp_of
        ctx.set_materialize_grads(False)
        if operator.differentiable:
            ctx.for_backward = _set_aside(operator.save(call.a, outputs), ctx.save_for_backward)
        if operator.higher_order and forward_ad._current_level >= 0:
            ctx.for_jvp = _set_aside(vars(call.a), ctx.save_for_forward)
        return outputs

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Tensor | None, ...]:
        overload, wanted = ctx.overload, list(ctx.needs_input_grad[1:])
        if all(grad is None for grad in grads):
            return (None,) * (1 + len(wanted))
        if not overload.operator.differentiable:
            raise RuntimeError(
                f"{overload.name} has no gradient, here or on Ascend; call it inside a "
                "torch.autograd.Function that supplies one, or detach its inputs"
            )
        saved = ctx.for_backward(ctx.saved_tensors)
        if overload.operator.overrides("backward"):
            found = overload.operator.backward(Backward(grads, saved, wanted))
        else:
            found = as_tuple(ctx.vjp_of(overload).op(*grads, wanted, **saved))
        return None, *(grad if needed else None for grad, needed in zip(found, wanted, strict=True))

    @staticmethod
    def jvp(ctx: Any, _call: None, *tangents: Any) -> tuple[Tensor | None, ...]:
        """A vjp is linear in the outputs' gradients, so its own vjp in them is the jvp."""
        overload = ctx.overload
        if not overload.operator.higher_order:
            raise NotImplementedError(
                f"{overload.name} has no forward-mode derivative, here or on Ascend"
            )
        with forward_ad._set_fwd_grad_enabled(True):  # for an outer torch.func.jvp
            primals = ctx.for_jvp([forward_ad.unpack_dual(t).primal for t in ctx.saved_tensors])
            zeros = [_zero_gradient(output) for output in as_tuple(overload.op(**primals))]
            given = [tangent is not None for tangent in tangents]
            wanted = [zero is not None for zero in zeros] + [False] * len(tangents)
            second = ctx.vjp_of(ctx.vjp_of(overload))
            return tuple(second.op(*tangents, wanted, *zeros, given, **primals)[: len(zeros)])


def _set_aside(values: dict[str, Any], save: Callable[..., None]) -> Callable[..., dict[str, Any]]:
    """Give the tensors to `save`, and return a function that puts them back among the rest."""
    names = [name for name, value in values.items() if isinstance(value, Tensor)]
    save(*(values[name] for name in names))
    constants = {name: value for name, value in values.items() if name not in names}
    return lambda tensors: constants | dict(zip(names, tensors, strict=True))


def _detached(output: Any) -> Any:
    return output.detach() if isinstance(output, Tensor) and output.is_floating_point() else output


def _zero_gradient(output: Tensor | None) -> Tensor | None:
    if output is None or not (output.is_floating_point() or output.is_complex()):
        return None
    return torch.zeros_like(output)
