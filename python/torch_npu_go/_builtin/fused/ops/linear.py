"""A fully connected layer."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor
from torch.nn import functional

from ..base import (
    HIDDEN,
    SUMMED,
    Arguments,
    Backward,
    BadArgument,
    Operator,
    Random,
    Sample,
    Split,
    broadcasts,
    empty_like,
    narrow_like,
    require_rank,
    require_same_dtype,
    sample,
    widen,
)
from ..splits import unless_shared


class Linear(Operator):
    """`input @ weight.T + bias`, on matrices."""

    schema = "npu_linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor"
    differentiable = ("input", "weight", "bias")
    higher_order = True
    other_layouts = True

    def check(self, a: Arguments) -> None:
        require_rank("input", a.input, 2)
        require_rank("weight", a.weight, 2)
        require_same_dtype(input=a.input, weight=a.weight, bias=a.bias)
        (rows, inner), (columns, other) = a.input.shape, a.weight.shape
        if inner != other:
            raise BadArgument(
                f"mat1 and mat2 shapes cannot be multiplied ({rows}x{inner} and {other}x{columns})"
            )
        if a.bias is not None and not broadcasts(a.bias.shape, (rows, columns)):
            raise BadArgument(
                f"bias's shape {list(a.bias.shape)} must broadcast to {[rows, columns]}"
            )

    def fake(self, a: Arguments) -> Any:
        return a.input.new_empty((a.input.shape[0], a.weight.shape[0]))

    def compute(self, a: Arguments) -> Tensor:
        return narrow_like(functional.linear(*map(_widened, (a.input, a.weight, a.bias))), a.input)

    def save(self, a: Arguments, outputs: tuple[Any, ...]) -> dict[str, Any]:
        return {"input": a.input, "weight": a.weight}

    def backward(self, b: Backward) -> tuple[Tensor, ...]:
        # As on a card, autograd sums the last down to the bias's shape.
        return *HIDDEN.npu_linear_backward(b.grad, wanted=b.wanted[:2], **b.saved), b.grad

    def splits(self, a: Arguments) -> list[Split]:
        """The rows of `input` or of `weight`; with no bias, the columns of both."""
        rows = Split({"input": 0} | unless_shared(a, -2, "bias"), (0,), uneven=True)
        columns = Split({"weight": 0} | unless_shared(a, -1, "bias"), (1,), uneven=True)
        inner = Split({"input": 1, "weight": 1}, (SUMMED,), uneven=True)
        return [inner, rows, columns] if a.bias is None else [rows, columns]

    def flops(self, a: Arguments) -> int:
        return _product_flops(a)

    def samples(self, rand: Random) -> Iterator[Sample]:
        yield sample(rand(2, 3), rand(4, 3))
        yield sample(rand(2, 3), rand(4, 3), rand(4))


class LinearBackward(Operator):
    schema = (
        "npu_linear_backward(Tensor grad, Tensor input, Tensor weight, bool[] wanted)"
        " -> (Tensor, Tensor)"
    )
    hidden = True
    differentiable = ("grad", "input", "weight")
    differentiable_outputs = (0, 1)
    higher_order = True
    other_layouts = True

    def fake(self, a: Arguments) -> tuple[Tensor | None, ...]:
        pairs = zip((a.input, a.weight), a.wanted, strict=True)
        return tuple(empty_like(operand) if is_wanted else None for operand, is_wanted in pairs)

    def compute(self, a: Arguments) -> tuple[Tensor | None, ...]:
        grad = _widened(a.grad)
        return (
            narrow_like(grad @ _widened(a.weight).conj(), a.input) if a.wanted[0] else None,
            narrow_like(grad.T @ _widened(a.input).conj(), a.weight) if a.wanted[1] else None,
        )

    def splits(self, a: Arguments) -> list[Split]:
        each = {"input": 1, "weight": 1}, {"input": 0, "grad": 0}, {"weight": 0, "grad": 1}
        return [Split(inputs, ("input", "weight"), uneven=True) for inputs in each]

    def flops(self, a: Arguments) -> int:
        return sum(_product_flops(a) for is_wanted in a.wanted if is_wanted)


def _widened(tensor: Any) -> Any:
    return widen(tensor) if tensor is not None and tensor.is_floating_point() else tensor


def _product_flops(a: Arguments) -> int:
    flops: int = 2 * a.input.numel() * a.weight.shape[0]
    return flops
