"""A small valid call of each aten op, as far as its schema does not suffice to guess one."""

import re
from collections import ChainMap
from fnmatch import fnmatchcase
from typing import Any

import torch


class Tensor:
    """Unless it has a dtype of its own, it takes the one on trial."""

    def __init__(
        self, *shape: int, dtype: torch.dtype | None = None, items: Any = None, grows: bool = True
    ) -> None:
        self.shape, self.dtype, self.items = shape, dtype, items
        self.grows = grows  # it gains leading dimensions when a rank is on trial


# Stands for the dtype on trial, in an argument that names one.
FLOATS = object()


def _indices(*shape: int, grows: bool = True, dtype: torch.dtype = torch.int64) -> Tensor:
    return Tensor(*shape, dtype=dtype, items=0, grows=grows)


def _fixed(*shape: int) -> Tensor:
    return Tensor(*shape, grows=False)


def _same(names: str, value: Any) -> dict[str, Any]:
    return dict.fromkeys(names.split(), value)


def _image(dimensions: int, side: int = 2) -> Tensor:
    return Tensor(1, 2, *[side] * dimensions)


_VECTOR, _BATCH, _SCALAR = _fixed(2), Tensor(1, 2, 2), _fixed()
_INTEGERS = Tensor(2, 2, dtype=torch.int32)
_INT8_MATRIX = Tensor(32, 32, dtype=torch.int8)
_POSITIONS = _indices(2, grows=False)
_DEFINITE = Tensor(2, 2, items=[[2.0, 1.0], [1.0, 2.0]])
_PIVOTS = Tensor(2, dtype=torch.int32, items=[1, 2])
_STEPS = [Tensor(dtype=torch.float32, items=1.0, grows=False)]
_STATISTIC = Tensor(2, dtype=torch.float32, grows=False)

# What an argument of this type and name is, where no sample says.
BY_NAME: dict[tuple[str, str], Any] = {
    ("Tensor", "condition"): Tensor(2, 2, dtype=torch.bool),
    ("Tensor", "index"): _indices(2, 2),
    ("Tensor", "mask"): Tensor(2, 2, dtype=torch.bool),
    ("Tensor", "value"): _SCALAR,
    ("bool", "output_mask"): True,
    ("bool", "training"): True,
    ("int", "dim"): -1,
    ("int", "dims"): -1,
    ("int", "ignore_index"): -100,
    ("int", "interpolation_mode"): 0,
    ("int", "output_padding"): 0,
    ("int", "output_size"): 2,
    ("int", "padding"): 0,
    ("int", "padding_idx"): -1,
    ("int", "padding_mode"): 0,
    ("int", "size"): 2,
}


def _sample(ops: str, *shared: dict[str, Any], **arguments: Any) -> tuple[list[str], Any]:
    return ops.split(), ChainMap(arguments, *shared)


# Of each row that matches its stem, an op takes the arguments that it has. Later rows win.
_SAMPLES = [
    _sample("__*shift* __ior* bitwise_* gcd lcm", _same("self other", _INTEGERS)),
    _sample("_amp_*", _same("found_inf inv_scale", Tensor(1, dtype=torch.float32, grows=False))),
    _sample("_amp_update_scale", self=Tensor(1), growth_tracker=Tensor(1, dtype=torch.int32)),
    _sample(
        "*convolution* *slow_conv*2d*",
        _same("grad_output input self", _image(2)),
        _same("stride dilation", [1, 1]),
        _same("padding output_padding", [0, 0]),
        weight=Tensor(2, 2, 1, 1),
    ),
    _sample(
        "_ctc_loss*",
        _same("grad neg_log_likelihood", Tensor(1)),
        log_probs=Tensor(2, 1, 2),
        targets=Tensor(1, 1, dtype=torch.int64),
        input_lengths=[2],
        target_lengths=[1],
        log_alpha=Tensor(1, 2, 3),
        blank=0,
    ),
    _sample("_cumm??_helper", indices=_indices(2, 2)),
    _sample("*embedding*", indices=_POSITIONS, offsets=_indices(1), per_sample_weights=_VECTOR),
    _sample("embedding_renorm", self=_fixed(2, 2), indices=_indices(2)),
    _sample("*fake_quantize*", _same("scale zero_point", Tensor(1)), quant_min=0),
    _sample("*fake_quantize*channel*", _same("scale zero_point", _VECTOR)),
    _sample("_fft_*", dim=[1], last_dim_size=2),
    _sample("_fft_c2?", self=Tensor(2, 2, dtype=torch.complex64)),
    _sample("_fused_ada*", state_steps=_STEPS, max_exp_avg_sqs=[]),
    _sample("*index*", indices=[_POSITIONS], index=_POSITIONS, reduce="amax"),
    _sample("_int_mm", _same("self mat2", _INT8_MATRIX)),
    _sample("_weight_int8pack_mm", self=Tensor(32, 32), mat2=_INT8_MATRIX, scales=Tensor(32)),
    _sample("*softmax_backward_data", input_dtype=FLOATS),
    _sample("_thnn_fused_gru_cell", _same("input_gates hidden_gates", Tensor(2, 6))),
    _sample("_thnn_fused_lstm_cell", _same("input_gates hidden_gates", Tensor(2, 8))),
    _sample(
        "_transform*",
        _same("proj_bias ffn_bias_1 ffn_bias_2", _VECTOR),
        _same("norm_weight_1 norm_bias_1 norm_weight_2 norm_bias_2", _VECTOR),
        src=_BATCH,
        embed_dim=2,
        qkv=Tensor(1, 2, 6),
        qkv_weight=Tensor(6, 2),
        qkv_bias=Tensor(6),
    ),
    _sample("addbmm baddbmm", _same("batch1 batch2", _BATCH)),
    _sample("addmv addr mv", _same("vec vec1 vec2", _VECTOR)),
    _sample("addmv dot vdot", _same("self tensor other", _VECTOR)),
    _sample("bucketize", boundaries=_VECTOR),
    _sample(
        "affine_grid_generator*",
        theta=Tensor(1, 2, 3),
        grad=Tensor(1, 2, 2, 2),
        size=[1, 1, 2, 2],
        align_corners=True,
    ),
    _sample(
        "batch_norm_backward_* batch_norm_elemt",
        _same("weight bias mean invstd sum_dy sum_dy_xmu", _STATISTIC),
        count=Tensor(1, dtype=torch.int32, grows=False),
    ),
    _sample("batch_norm_gather_stats_with_counts", counts=_VECTOR),
    _sample("bincount one_hot", self=_POSITIONS, weights=_VECTOR, num_classes=2),
    _sample("bmm", _same("self mat2", _BATCH)),
    _sample("channel_shuffle im2col", self=_image(2)),
    _sample("clamp", min=0),
    _sample("col2im", self=Tensor(1, 1, 4)),
    _sample("constant_pad_nd", pad=[1, 1]),
    _sample("conv_tbc", _same("self weight", _BATCH), bias=_VECTOR),
    _sample("fill_diagonal", self=Tensor(1, 1)),
    _sample("glu_backward", grad_output=Tensor(2, 1)),
    _sample("grid_sampler_2d*", _same("grad_output input grid", _image(2))),
    _sample("grid_sampler_3d*", _same("grad_output input", _image(3)), grid=Tensor(1, 2, 2, 2, 3)),
    _sample("linalg_cholesky* inverse", self=_DEFINITE),
    _sample("linalg_cross", _same("self other", Tensor(2, 3))),
    _sample("linalg_householder_product ormqr", _same("tau input2", _VECTOR)),
    _sample("linalg_l*_solve lu_unpack", _same("pivots LU_pivots", _PIVOTS)),
    _sample("linspace", _same("start end", _SCALAR), out=Tensor(1)),
    _sample(
        "multi*_margin_loss* nll_loss*",
        _same("grad_output total_weight", _SCALAR),
        target=_POSITIONS,
        weight=_VECTOR,
    ),
    _sample("multilabel_margin_loss*", target=_indices(2, 2)),
    _sample("nll_loss2d*", self=_image(2), target=_indices(1, 2, 2)),
    _sample(
        "*native_*_norm*",
        _same("weight bias running_mean running_var save_mean save_invstd", _VECTOR),
    ),
    _sample(
        "native_group_norm*",
        _same("mean rstd", _fixed(1, 1)),
        _same("grad_out input", _BATCH),
        N=1,
        C=2,
        HxW=2,
    ),
    _sample("native_layer_norm*", _same("mean rstd", Tensor(2, 1)), normalized_shape=[2]),
    _sample("put", index=_POSITIONS, source=_VECTOR),
    _sample("repeat", repeats=[1] * 9),
    _sample("repeat_interleave", repeats=Tensor(1, dtype=torch.int64, grows=False)),
    _sample("scatter_reduce *segment_reduce*", reduce="sum"),
    _sample("*segment_reduce*", lengths=Tensor(2, dtype=torch.int64), axis=0),
    _sample("take", index=_indices(2)),
]


def _windows(op: str) -> dict[str, Any]:
    """Pooling, padding and upsampling, each set to leave an image as it is."""
    found = re.search(r"(?:pool|pad|upsample_.*)([123])d", op)
    if found is None:
        return {}
    dimensions = int(found[1])
    sample = _same("self grad_output", _image(dimensions))
    sample["indices"] = _indices(*sample["self"].shape)
    sample["input_size"] = list(sample["self"].shape)
    if op.startswith("fractional"):
        sample |= {"self": _image(dimensions, 3), "random_samples": Tensor(1, 2, dimensions)}
    return sample


def sample_of(stem: str) -> dict[str, Any]:
    sample = _windows(stem)
    for patterns, arguments in _SAMPLES:
        if any(fnmatchcase(stem, pattern) for pattern in patterns):
            sample |= arguments
    return sample
