"""Gives PyTorch's dispatcher an operator's kernels: device, fake and autograd."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from torch_npu_go._builtin.bridge import fused_limits

from .base import Arguments, BadArgument, Operator, Unsupported

# A fragment leaves the namespace open to others. The definitions last as long as this object.
_library = torch.library.Library("npu", "FRAGMENT")
_overloads: list["_Overload"] = []


def define(operator: Operator) -> None:
    overload = _Overload(operator)
    _library.define(operator.schema, tags=operator.tags)
    # `torch.library.custom_op` and `register_fake` would import dynamo and read source files.
    if operator.decomposes:
        _library.impl(overload.qualified_name, overload.on_device, "CompositeImplicitAutograd")
    else:
        _library.impl(overload.qualified_name, overload.on_device, "PrivateUse1")
        _library.impl(overload.qualified_name, overload.on_meta, "Meta")
        _library.impl(overload.qualified_name, overload.with_autograd, "Autograd")
    _overloads.append(overload)


def names() -> list[str]:
    return sorted({overload.name for overload in _overloads})


def opaque_overloads() -> list[Any]:
    """Those that tensor subclasses meet as they are, and not as the operations inside them."""
    return [overload._op for overload in _overloads if not overload.operator.decomposes]


def _untraced(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """Keep torch.compile out of a kernel that runs between two graphs, without importing it."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(kernel.__code__, frames._FrameExecStrategy(skip, skip))
    return kernel


class _Overload:
    def __init__(self, operator: Operator) -> None:
        self.operator = operator
        self.qualified_name = operator.schema.partition("(")[0]
        self.name, _, self._variant = self.qualified_name.partition(".")

    @functools.cached_property
    def _op(self) -> Any:
        return getattr(getattr(torch.ops.npu, self.name), self._variant or "default")

    @functools.cached_property
    def _defaults(self) -> dict[str, Any]:
        return {argument.name: argument.default_value for argument in self._op._schema.arguments}

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        # The dispatcher drops arguments that equal their defaults.
        a = Arguments()
        vars(a).update(self._defaults | dict(zip(self._defaults, args, strict=False)) | kwargs)
        return a

    @_untraced
    def on_device(self, /, *args: Any, **kwargs: Any) -> Any:
        a = self.bind(args, kwargs)
        self._require_one_device(a)
        # The vendor's operators are on none of autocast's lists, but the ones they are made of are.
        with torch._C._DisableAutocast():
            return self._run(self._compute, a)

    def on_meta(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._run(self.operator.fake, self.bind(args, kwargs))

    @_untraced
    def with_autograd(self, /, *args: Any, **kwargs: Any) -> Any:
        def call() -> Any:
            with torch._C._AutoDispatchBelowAutograd():
                return self._op(*args, **kwargs)

        a = self.bind(args, kwargs)
        if not (torch.is_grad_enabled() and any(t.requires_grad for _, t in _tensors(a))):
            return call()
        inputs = [getattr(a, name) for name in self.operator.differentiable]
        outputs = _Differentiated.apply(self, a, call, *(inputs or [t for _, t in _tensors(a)]))
        returns = self._op._schema.returns
        if isinstance(returns[0].type, torch.ListType):
            return list(outputs)
        return outputs if len(returns) > 1 else outputs[0]

    def _compute(self, a: Arguments) -> Any:
        fused_limits.judge(self.name, vars(a))
        with fused_limits.PartsUnjudged():
            return self.operator.compute(a)

    def _run(self, kernel: Callable[[Arguments], Any], a: Arguments) -> Any:
        try:
            for name in self.operator.unsupported:
                if _is_given(getattr(a, name), self._defaults[name]):
                    raise Unsupported(f"the argument {name}")
            self.operator.check(a)
            return kernel(a)
        except BadArgument as error:
            raise RuntimeError(f"{self.name}: {error}") from None
        except Unsupported as error:
            raise NotImplementedError(
                f"{self.name}: {error} is not supported by torch_npu_go's built-in NPU"
            ) from None

    def _require_one_device(self, a: Arguments) -> None:
        tensors = [item for item in _tensors(a) if item[0] not in self.operator.on_any_device]
        first_name, first = tensors[0]
        for name, tensor in tensors:
            if tensor.device != first.device:
                raise RuntimeError(
                    f"{self.name}: Expected all tensors to be on the same device, but "
                    f"{first_name} is on {first.device} and {name} is on {tensor.device}"
                )
        if first.is_cpu:
            raise NotImplementedError(f"{self.name} runs only on the NPU, but got CPU tensors")


class _Differentiated(torch.autograd.Function):
    """Records a call. Unlike `register_autograd`, it allows keyword-only tensor arguments."""

    @staticmethod
    def forward(
        ctx: Any, overload: _Overload, a: Arguments, call: Callable[[], Any], *_inputs: Any
    ) -> tuple[Any, ...]:
        result = call()
        outputs = (result,) if isinstance(result, Tensor) else tuple(result)
        ctx.overload = overload
        if overload.operator.differentiable:
            saved = overload.operator.save(a, outputs)
            ctx.names = [name for name, value in saved.items() if isinstance(value, Tensor)]
            ctx.save_for_backward(*(saved.pop(name) for name in ctx.names))
            ctx.constants = saved
            ctx.mark_non_differentiable(*(t for t in outputs[1:] if isinstance(t, Tensor)))
        return outputs

    @staticmethod
    def backward(ctx: Any, grad: Tensor, *_others: Any) -> tuple[Tensor | None, ...]:
        operator = ctx.overload.operator
        if not operator.differentiable:
            raise RuntimeError(
                f"{ctx.overload.name} has no gradient, here or on Ascend; call it inside a "
                "torch.autograd.Function that supplies one, or detach its inputs"
            )
        saved = ctx.constants | dict(zip(ctx.names, ctx.saved_tensors, strict=True))
        grads = zip(operator.backward(grad, saved), ctx.needs_input_grad[3:], strict=True)
        return None, None, None, *(grad if needed else None for grad, needed in grads)


def _tensors(a: Arguments) -> Iterator[tuple[str, Tensor]]:
    for name, value in vars(a).items():
        for item in value if isinstance(value, list) else (value,):
            if isinstance(item, Tensor):
                yield name, item


def _is_given(value: Any, default: Any) -> bool:
    if isinstance(value, list):
        return bool(value)
    return isinstance(value, Tensor) or (value is not None and value != default)
