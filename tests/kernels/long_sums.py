"""Stretches OpInfo's samples until their sums are long, and checks each 16-bit kernel in float32.

A sum kept in bfloat16 stops growing at 256 times its terms, and in float16 at 2,048 times.
Importing OpInfo is slow and changes global flags, so `check_ops` is for child processes.
"""

import itertools
import random
import warnings

import torch
from against_cpu import RANDOM, UNINITIALISED, in_float32, tensors_in
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

import torch_npu_go  # noqa: F401

LONG = 3000
MOST_ELEMENTS = 40 * LONG
MOST_BYTES = 48 << 20  # on the card, where some results grow with a power of their inputs' size

# Given a rounded mean, the npu takes the exact one. Whole layers are compared instead.
REFINES_ITS_MEAN = {"native_group_norm_backward"}
COPIES = {"_to_copy", "clone", "copy_", "resize_", "resize_as_", "new_zeros", "zeros_like"}

# long_sum_cases.py stands in for those that have sums.
NOT_STRETCHED = {
    # Their CPU kernels trust the sizes of their arguments to agree, and crash if they do not.
    *("native_batch_norm", "_native_batch_norm_legit", "_batch_norm_with_update"),
    *("_segment_reduce", "nn.functional.scaled_dot_product_attention"),
    "torch.ops.aten._scaled_dot_product_flash_attention_for_cpu",
    # Thousands of results, and no sum.
    *("split", "unsafe_split", "unbind", "unbind_copy"),
}
# Chains of ops on a card too, which round between their steps.
CHAINS = {
    "matrix_exp",
    "nn.functional.bilinear",
    "nn.functional.linear_cross_entropy.chunked",
    "nn.functional.linear_cross_entropy.chunked_none",
}


def is_narrow(value):
    return isinstance(value, torch.Tensor) and value.dtype in (torch.bfloat16, torch.float16)


def error_in_eps(got, exact, dtype):
    """Return the norm of the error over that of the result. One rounding gives at most 0.5."""
    info = torch.finfo(dtype)
    got, exact = (tensor.detach().cpu().float().to_dense() for tensor in (got, exact))
    assert got.shape == exact.shape
    fits = exact.abs() < info.max / 2
    got, exact = got[fits].double(), exact[fits].double()
    if not exact.numel():
        return 0.0
    error = (got - exact).nan_to_num(nan=torch.inf).norm()
    return (error / exact.abs().clamp(min=info.tiny).norm()).item() / info.eps


def near_one(shape, dtype):
    """Values of one sign, whose sums grow and whose products stay in range."""
    return torch.empty(shape).uniform_(-0.1, 0.1).exp().to(dtype)


def with_gradients(result, inputs, dtype):
    """Return the floating results, then the gradients for weights that `dtype` holds exactly."""
    results = [out for out in tensors_in(result) if out.is_floating_point()]
    outputs = [out.to_dense() for out in results if out.requires_grad]
    inputs = [tensor for tensor in tensors_in(inputs) if tensor.requires_grad]
    if not outputs or not inputs:
        return results
    draws = torch.Generator().manual_seed(1)  # unrelated to the inputs, or gradients would cancel
    weights = [(torch.rand(out.shape, generator=draws) + 0.25).to(dtype).to(out) for out in outputs]
    return results + tensors_in(torch.autograd.grad(outputs, inputs, weights, allow_unused=True))


class EachKernelInFloat32(TorchDispatchMode):
    """Repeats each kernel on the CPU in float32, and keeps the worst error of each.

    Each starts from the npu's own rounded inputs. So rounding between kernels, which a card
    does too, does not count.
    """

    def __init__(self):
        super().__init__()
        self.errors = {}

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, op.overloadpacket.__name__
        given = tensors_in((args, kwargs))
        if (
            op.is_view
            or name in REFINES_ITS_MEAN | UNINITIALISED | COPIES
            or {torch.Tag.pointwise, torch.Tag.nondeterministic_seeded} & set(op.tags)
            or not any(is_narrow(tensor) and tensor.numel() > 200 for tensor in given)
        ):
            return op(*args, **kwargs)
        wide_args, wide_kwargs = tree_map(in_float32, (args, kwargs))
        result = op(*args, **kwargs)
        exact = op(*wide_args, **wide_kwargs)
        for got, expected in zip(tensors_in(result), tensors_in(exact), strict=True):
            if got.is_floating_point():
                dtype = next(filter(is_narrow, [got, *given])).dtype
                error = error_in_eps(got, expected, dtype)
                self.errors[name] = max(error, self.errors.get(name, 0))
        return result


def ways_to_stretch(tensors):
    """Yield sets of (tensor's position, dimension) that may have to grow together."""
    dims = [(i, d, size) for i, t in enumerate(tensors) for d, size in enumerate(t.shape) if size]
    for i, d, size in dims:
        alike = [(j, e) for j, e, other in dims if other == size]
        yield frozenset({(i, d)})
        yield frozenset(alike)
        yield frozenset((j, e) for j, e in alike if e == d)
        yield frozenset((j, e) for j, e in alike if j >= i and e == d)
        yield frozenset((j, e) for j, e in alike if tensors[j].dim() - e == tensors[i].dim() - d)
        yield from (frozenset({(i, d), (j, e)}) for j, e in alike if j > i)


def stretched(sample, dims, dtype):
    """Return the arguments with new values. Indices are tiled, and so repeat. None if too large."""
    arguments = (sample.input, sample.args, sample.kwargs)
    grown = []
    for i, tensor in enumerate(tensors_in(arguments)):
        times = [LONG // size if (i, d) in dims else 1 for d, size in enumerate(tensor.shape)]
        shape = torch.Size(n * size for n, size in zip(times, tensor.shape, strict=True))
        if shape.numel() > MOST_ELEMENTS or tensor.layout != torch.strided or 0 in times:
            return None
        if tensor.dtype == dtype:
            grown.append(near_one(shape, dtype).requires_grad_(tensor.requires_grad))
        else:
            grown.append(tensor.detach().repeat(times) if times else tensor.detach())
    return tree_map(lambda old: grown.pop(0) if isinstance(old, torch.Tensor) else old, arguments)


def run(op, arguments, dtype, computed_in):
    def place(value):
        if isinstance(value, torch.Tensor):
            moved = value.detach().to("npu", computed_in if value.dtype == dtype else None)
            return moved.requires_grad_(value.requires_grad)
        return computed_in if value is dtype else value

    first, args, kwargs = placed = tree_map(place, arguments)
    return with_gradients(op(first, *args, **kwargs), placed, dtype)


def runs_in_float32(op, arguments, dtype):
    capacity = torch.npu.get_device_properties(0).total_memory
    torch.npu.set_per_process_memory_fraction(MOST_BYTES / capacity)
    try:
        run(op, arguments, dtype, torch.float32)
    except (RuntimeError, TypeError, ValueError, IndexError, AssertionError):
        return False
    finally:
        torch.npu.set_per_process_memory_fraction(1.0)
    return True


def long_samples(op, dtype):
    """Yield stretched arguments that the op takes, from all of its samples in a shuffled order."""
    backward = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    samples = itertools.islice(op.sample_inputs("cpu", dtype, requires_grad=backward), 200)
    ways = [
        (sample, dims)
        for sample in samples
        for dims in dict.fromkeys(
            ways_to_stretch(tensors_in((sample.input, sample.args, sample.kwargs)))
        )
    ]
    random.Random(0).shuffle(ways)
    for sample, dims in ways[:300]:
        arguments = stretched(sample, dims, dtype)
        if arguments and runs_in_float32(op, arguments, dtype):
            yield arguments


def check_ops(dtype, samples_per_op, shard=0, shards=1):
    """Return the worst error of each kernel in each op."""
    from torch.testing._internal.common_methods_invocations import op_db
    from torch.testing._internal.opinfo.core import BinaryUfuncInfo, UnaryUfuncInfo

    warnings.simplefilter("ignore")
    errors = {}
    for op in op_db[shard::shards]:
        if (
            dtype not in op.supported_dtypes("cpu")
            or isinstance(op, UnaryUfuncInfo | BinaryUfuncInfo)
            or op.name in RANDOM | UNINITIALISED | NOT_STRETCHED
            or op.name.startswith("jiterator")
            or op.full_name in CHAINS
        ):
            continue
        torch.manual_seed(0)
        kernels = EachKernelInFloat32()
        for arguments in itertools.islice(long_samples(op, dtype), samples_per_op):
            with kernels:
                run(op, arguments, dtype, dtype)
        errors |= {(op.full_name, kernel): error for kernel, error in kernels.errors.items()}
    return errors
