"""The gradient of an operator with no `backward`: a kernel that runs autograd over `compute`."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from .base import Arguments, Operator, Split, compact_copy, empty_like
from .overload import as_tuple

_Key = torch._C.DispatchKey


class Vjp(Operator):
    """Takes a gradient for each output of `forward`, which inputs want one, and its arguments.

    It is an operator like any other, so its own `Vjp` is the second derivative.
    """

    hidden = True

    def __init__(self, forward: Operator) -> None:
        self.forward = forward
        self.order: int = forward.order + 1 if isinstance(forward, Vjp) else 1
        name, _, rest = forward.schema.partition("(")
        parameters, _, returns = rest.rpartition(") -> ")
        self.grads = tuple(f"grad{self.order}_{i}" for i in range(returns.count(",") + 1))
        self.wanted = f"wanted{self.order}"
        self.schema = (
            f"{name.replace('.', '_')}_vjp({', '.join(f'Tensor? {grad}' for grad in self.grads)},"
            f" bool[] {self.wanted}, {parameters})"
            f" -> ({', '.join('Tensor' for _ in forward.differentiable)})"
        )
        self.on_any_device = forward.on_any_device
        self.higher_order = forward.higher_order
        self.differentiable = (*self.grads, *forward.differentiable) if self.higher_order else ()
        self.differentiable_outputs = tuple(range(len(forward.differentiable)))

    def fake(self, a: Arguments) -> Any:
        return self._results({name: empty_like(getattr(a, name)) for name in self._wanted(a)})

    def compute(self, a: Arguments) -> Any:
        # Autograd is on only when a higher derivative is following this one.
        is_followed = not torch._C._dispatch_tls_is_dispatch_key_excluded(
            _Key.AutogradFunctionality
        )
        with _private_autograd():
            given = {name: _usable(value, is_followed) for name, value in vars(a).items()}
            inputs = {name: _tracked(given[name]) for name in self._wanted(a)}
            outputs = as_tuple(self.forward.compute(Arguments(**given | inputs)))
            pairs = [
                (output, given[name])
                for output, name in zip(outputs, self.grads, strict=True)
                if given[name] is not None and output is not None and output.requires_grad
            ]
            grads = _gradients(pairs, list(inputs.values()), is_followed)
        return self._results(dict(zip(inputs, map(compact_copy, grads), strict=True)))

    def splits(self, a: Arguments) -> list[Split]:
        def derived(split: Split) -> Split:
            dims = {
                name: split.inputs.get(place) if isinstance(place, str) else place
                for name, place in zip(self.grads, split.outputs, strict=False)
                if getattr(a, name) is not None
            }
            inputs = split.inputs | {name: dim for name, dim in dims.items() if dim is not None}
            return split._replace(inputs=inputs, outputs=self.forward.differentiable)

        return [derived(split) for split in self.forward.splits(a)]

    def flops(self, a: Arguments) -> int:
        """Each product has one for either operand's gradient."""
        return 2 * self.forward.flops(a)

    def _wanted(self, a: Arguments) -> list[str]:
        flags = zip(self.forward.differentiable, getattr(a, self.wanted), strict=True)
        return [name for name, is_wanted in flags if is_wanted]

    def _results(self, grads: dict[str, Tensor]) -> Any:
        results = tuple(grads.get(name) for name in self.forward.differentiable)
        return results if len(results) > 1 else results[0]


@contextlib.contextmanager
def _private_autograd() -> Iterator[None]:
    """Kernels run below autograd, and what they save is no business of the caller's hooks."""
    with (
        torch.inference_mode(False),
        torch._C._SetExcludeDispatchKeyGuard(_Key.ADInplaceOrView, False),
        torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda tensor: tensor)
        if torch._C._autograd._saved_tensors_hooks_is_enabled()  # type: ignore[attr-defined]
        else contextlib.nullcontext(),
    ):
        yield


def _usable(value: Any, is_followed: bool) -> Any:
    if is_followed or not isinstance(value, Tensor):
        return value
    return value.clone() if value.is_inference() else value.detach()


def _tracked(tensor: Tensor) -> Tensor:
    """A tensor of its own, since one may be passed as two arguments."""
    return tensor.view_as(tensor) if tensor.requires_grad else tensor.detach().requires_grad_()


def _gradients(
    pairs: list[tuple[Tensor, Tensor]], inputs: list[Tensor], create_graph: bool
) -> Sequence[Tensor]:
    if not pairs or not inputs:
        return [torch.zeros_like(tensor) for tensor in inputs]
    outputs, grads = zip(*pairs, strict=True)
    return torch.autograd.grad(
        outputs, inputs, grads, create_graph=create_graph, materialize_grads=True
    )
