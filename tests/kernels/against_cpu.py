"""Runs PyTorch's own databases of ops and modules on the npu, beside the CPU.

Importing those databases is slow and changes global flags, so this is for child processes.
"""

import contextlib
import copy
import warnings

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_leaves, tree_map

import torch_npu_go  # noqa: F401

# Only their shapes, types and devices can agree. test_random_ops.py checks distributions.
RANDOM = {
    *("bernoulli", "cauchy", "exponential", "geometric", "log_normal", "multinomial", "normal"),
    *("uniform", "rand_like", "randint", "randint_like", "randn", "randn_like"),
    *("pca_lowrank", "svd_lowrank"),
    *(f"nn.functional.{name}" for name in ("dropout", "dropout2d", "dropout3d", "rrelu")),
    *(f"nn.functional.{name}alpha_dropout" for name in ("", "feature_")),
    *(f"nn.functional.fractional_max_pool{n}d" for n in (2, 3)),
}
UNINITIALISED = {
    *("empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided")
}

# PyTorch's default tolerances are for one rounding. Where the npu computes in float32 and the
# CPU rounds each partial result to bfloat16, the difference scales with the largest value.
BFLOAT16_SHARE_OF_LARGEST = 0.03
# The CPU's kernels round a mean, a coordinate or a logarithm, and miss float32's result by more
# than that. So a result may also be any that is nearer to float32's than the CPU's is.
ROUGH_IN_BFLOAT16 = {
    *("native_batch_norm", "_native_batch_norm_legit", "_batch_norm_with_update"),
    *(f"nn.functional.{kind}_norm" for kind in ("batch", "group", "instance", "layer")),
    *("native_layer_norm", "histc", "nn.functional.linear_cross_entropy"),
    *("nn.functional.grid_sample", "grid_sampler_2d", "grid_sampler_3d"),
}


def to_npu(value, seen):
    """Copy a value over with its strides, offset and sharing of storage."""
    if isinstance(value, torch.device) or (isinstance(value, str) and value == "cpu"):
        return type(value)("npu")
    if not isinstance(value, torch.Tensor):
        return value
    if id(value) in seen:
        return seen[id(value)]
    if value.layout != torch.strided:
        return value.detach().to("npu").requires_grad_(value.requires_grad)
    source = value.untyped_storage()
    if source._cdata not in seen:
        whole = torch.empty(0, dtype=torch.uint8).set_(source)
        seen[source._cdata] = whole.to("npu").untyped_storage()
    moved = torch.empty(0, dtype=value.dtype, device="npu")
    moved.set_(seen[source._cdata], value.storage_offset(), value.shape, value.stride())
    return seen.setdefault(id(value), moved.requires_grad_(value.requires_grad))


def tensors_in(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def gradients(outputs, inputs):
    outputs = [out for out in tensors_in(outputs) if out.requires_grad]
    inputs = [tensor for tensor in tensors_in(inputs) if tensor.requires_grad]
    if not outputs or not inputs:
        return []
    total = 0
    for out in outputs:
        out = out.to_dense()
        weights = torch.linspace(-1, 2, out.numel()).reshape(out.shape).to(out.device)
        total = total + (out * weights).sum().real
    return torch.autograd.grad(total, inputs, allow_unused=True)


def assert_agree(on_npu, on_cpu, *, values=True, stays_on_cpu=False, **tolerances):
    for got, expected in zip(tree_leaves(on_npu), tree_leaves(on_cpu), strict=True):
        if not isinstance(expected, torch.Tensor):
            assert got == expected or (got != got and expected != expected), (got, expected)
            continue
        assert stays_on_cpu or got.device.type == "npu", f"a result is on {got.device}"
        assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
        if not values:
            continue
        expected = expected.detach().to_dense()
        allowed = tolerances
        if expected.dtype == torch.bfloat16 and expected.numel():
            largest = expected.nan_to_num(0, 0, 0).abs().max().item()
            allowed = {"rtol": 0.016, "atol": BFLOAT16_SHARE_OF_LARGEST * largest}
        torch.testing.assert_close(
            got.detach().cpu().to_dense(), expected, equal_nan=True, **allowed
        )


def in_float32(value):
    """Return a copy on the CPU of a tensor, a type or a device, with 16-bit floats widened."""
    if isinstance(value, torch.Tensor):
        copied = value.detach().to("cpu", in_float32(value.dtype), copy=True)
        return copied.requires_grad_(value.requires_grad)
    if isinstance(value, torch.device):
        return torch.device("cpu")
    return torch.float32 if value is torch.bfloat16 or value is torch.float16 else value


def assert_no_worse_than_the_cpu(on_npu, on_cpu, exact):
    for got, narrow, wide in zip(*map(tensors_in, (on_npu, on_cpu, exact)), strict=True):
        if got.dtype == torch.float32:  # a norm's statistics, which only the CPU saves in 16 bits
            narrow = narrow.float()
        assert_agree(got, narrow, values=False)
        error, cpu_error = ((tensor.cpu().float() - wide).norm() for tensor in (got, narrow))
        # Over two elements a norm's gradient cancels, and leaves the rounding of terms near one.
        if not error <= max(cpu_error, torch.finfo(torch.bfloat16).eps):
            assert_agree(got, narrow)


def on_a_cards_path(op, sample):
    """Where a card's attention is plain, the CPU's must be too, or the two round differently."""
    mask = sample.kwargs.get("attn_mask")
    is_plain = op.name == "nn.functional.scaled_dot_product_attention" and (
        sample.input.dim() != 4 or (mask is not None and mask.is_floating_point())
    )
    return sdpa_kernel(SDPBackend.MATH) if is_plain else contextlib.nullcontext()


def check_op_sample(op, sample):
    """Return whether the sample was compared: the CPU itself refuses a few."""
    on_cpu = (sample.input, sample.args, sample.kwargs)
    seen = {}
    on_npu = tree_map(lambda value: to_npu(value, seen), on_cpu)
    widened = tree_map(in_float32, on_cpu) if op.name in ROUGH_IN_BFLOAT16 else None
    if op.name == "tensor_split":  # a tensor of indices must be on the CPU, for CUDA too
        on_npu = (on_npu[0], *on_cpu[1:])

    def run(first, args, kwargs):
        result = op(first, *args, **kwargs)
        differentiable = sample.output_process_fn_grad(result) if op.supports_autograd else None
        return result, gradients(differentiable, (first, args, kwargs))

    try:
        expected = run(*on_cpu)
    except (RuntimeError, TypeError, ValueError, IndexError):
        return False
    has_dropout = "attention" in op.name and (
        sample.kwargs.get("dropout_p") or (len(sample.args) > 9 and sample.args[9])
    )
    got = run(*on_npu)
    if op.name in ROUGH_IN_BFLOAT16 and sample.input.dtype == torch.bfloat16:
        assert_no_worse_than_the_cpu(got, expected, run(*widened))
        return True
    assert_agree(
        got,
        expected,
        values=op.name not in RANDOM | UNINITIALISED and not has_dropout,
        stays_on_cpu=not tensors_in(on_cpu[0]) and "device" not in sample.kwargs,
    )
    return True


def check_ops(dtype, shard, shards):
    """Return the number of samples compared, and the first failure of each op."""
    from torch.testing._internal.common_methods_invocations import op_db

    warnings.simplefilter("ignore")
    compared, failures = 0, {}
    for op in op_db[shard::shards]:
        # Jiterator compiles CUDA source, so the CPU has no answer to compare with.
        if dtype not in op.supported_dtypes("cpu") or op.name.startswith("jiterator"):
            continue
        compared_before = compared
        backward = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
        for sample in op.sample_inputs("cpu", dtype, requires_grad=backward):
            try:
                with on_a_cards_path(op, sample):
                    compared += check_op_sample(op, sample)
            except Exception as error:
                failures[op.full_name] = f"{error!r:.400} on {sample.summary():.300}"
                break
        if compared == compared_before:
            failures.setdefault(op.full_name, "the CPU refused every sample")
    return compared, failures


def check_module_sample(info, sample, training):
    build, call = sample.constructor_input, sample.forward_input
    seen = {}
    on_cpu = (call.args, call.kwargs)
    on_npu = tree_map(lambda value: to_npu(value, seen), on_cpu)
    module = info.module_cls(*build.args, **build.kwargs).float().train(training)
    lazy = any(map(torch.nn.parameter.is_lazy, module.parameters()))
    if lazy:
        module(*call.args, **call.kwargs)
    moved = copy.deepcopy(module).to("npu")

    def run(module, args, kwargs):
        result = module(*args, **kwargs)
        return result, gradients(result, (args, kwargs, list(module.parameters())))

    generator = torch.npu.default_generators[0]
    offset = generator.get_offset()
    got = run(moved, *on_npu)
    drew_numbers = generator.get_offset() != offset
    packed = isinstance(call.args[0] if call.args else None, torch.nn.utils.rnn.PackedSequence)
    assert_agree(
        got,
        run(module, *on_cpu),
        values=not drew_numbers,
        stays_on_cpu=packed,
        rtol=1e-4,
        atol=1e-4,
    )


def check_modules():
    from torch.testing._internal.common_modules import module_db

    warnings.simplefilter("ignore")
    torch.npu.init()
    compared, failures = 0, {}
    for info in module_db:
        for training in (True, False) if info.train_and_eval_differ else (True,):
            torch.manual_seed(0)
            for sample in info.module_inputs_func(
                info, device="cpu", dtype=torch.float32, requires_grad=True, training=training
            ):
                try:
                    check_module_sample(info, sample, training)
                    compared += 1
                except Exception as error:
                    failures[info.name] = f"{error!r:.400} on {sample.desc}"
                    break
    return compared, failures
