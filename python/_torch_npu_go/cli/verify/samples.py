"""A small valid call of each aten op, as far as its schema does not suffice to guess one."""

import re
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

_CONVOLUTION = _same("grad_output input", _image(2)) | {"weight": Tensor(2, 2, 1, 1)}
_CONVOLUTION |= _same("stride dilation", [1, 1]) | _same("padding output_padding", [0, 0])
_CTC = {
    "log_probs": Tensor(2, 1, 2),
    "targets": Tensor(1, 1, dtype=torch.int64),
    "input_lengths": [2],
    "target_lengths": [1],
    "log_alpha": Tensor(1, 2, 3),
    "blank": 0,
} | _same("grad neg_log_likelihood", Tensor(1))
_BATCH_NORM = _same("weight bias running_mean running_var save_mean save_invstd", _VECTOR)
_SYNC_NORM = _same("weight bias mean invstd sum_dy sum_dy_xmu", _STATISTIC)
_LOSS = _same("grad_output total_weight", _SCALAR) | {"target": _POSITIONS}
_LABELS = {"target": _indices(2, 2), "grad_output": _SCALAR}

# By the ops that share them. An op leaves out the arguments that it lacks.
_SHARED: dict[str, dict[str, Any]] = {
    "__ilshift_ __ior_ __irshift_ __lshift_ __rshift_ bitwise_and bitwise_left_shift "
    "bitwise_not bitwise_or bitwise_right_shift bitwise_xor gcd lcm": _same(
        "self other", _INTEGERS
    ),
    "_amp_foreach_non_finite_check_and_unscale": _same(
        "found_inf inv_scale", Tensor(1, dtype=torch.float32, grows=False)
    ),
    "_amp_update_scale": _same("self found_inf", Tensor(1))
    | {"growth_tracker": Tensor(1, dtype=torch.int32)},
    "_convolution convolution convolution_backward": _CONVOLUTION,
    "_ctc_loss _ctc_loss_backward": _CTC,
    "_cummax_helper _cummin_helper": {"indices": _indices(2, 2)},
    "_embedding_bag _embedding_bag_forward_only": {"indices": _POSITIONS, "offsets": _indices(1)},
    "_embedding_bag _embedding_bag_forward_only bincount": _same(
        "per_sample_weights weights", _VECTOR
    ),
    "_fake_quantize_learnable_per_channel_affine _fake_quantize_learnable_per_channel_affine_backward": _same(
        "scale zero_point", _VECTOR
    )
    | {"quant_min": 0},
    "_fake_quantize_learnable_per_tensor_affine _fake_quantize_learnable_per_tensor_affine_backward": _same(
        "scale zero_point", Tensor(1)
    )
    | {"quant_min": 0},
    "_fft_c2c _fft_c2r": {"self": Tensor(2, 2, dtype=torch.complex64), "last_dim_size": 2},
    "_fft_c2c _fft_c2r _fft_r2c": {"dim": [1]},
    "_fused_adagrad _fused_adamw": {"state_steps": _STEPS, "max_exp_avg_sqs": []},
    "_index_put_impl _unsafe_index index index_put": {"indices": [_POSITIONS]},
    "_int_mm": _same("self mat2", Tensor(32, 32, dtype=torch.int8)),
    "_log_softmax_backward_data _softmax_backward_data": {"input_dtype": FLOATS},
    "_slow_conv2d_backward _slow_conv2d_forward slow_conv_dilated2d slow_conv_transpose2d": _CONVOLUTION
    | {"self": _image(2)},
    "_transform_bias_rescale_qkv": {"qkv": Tensor(1, 2, 6), "qkv_bias": Tensor(6)},
    "_transformer_encoder_layer_fwd": {
        "src": _BATCH,
        "embed_dim": 2,
        "qkv_weight": Tensor(6, 2),
        "qkv_bias": Tensor(6),
    }
    | _same(
        "proj_bias norm_weight_1 norm_bias_1 norm_weight_2 norm_bias_2 ffn_bias_1 ffn_bias_2",
        _VECTOR,
    ),
    "_thnn_fused_gru_cell": _same("input_gates hidden_gates", Tensor(2, 6)),
    "_thnn_fused_lstm_cell": _same("input_gates hidden_gates", Tensor(2, 8)),
    "_weight_int8pack_mm": {
        "self": Tensor(32, 32),
        "mat2": Tensor(32, 32, dtype=torch.int8),
        "scales": Tensor(32),
    },
    "addbmm baddbmm": _same("batch1 batch2", _BATCH),
    "addmv mv": {"vec": _VECTOR},
    "addmv bucketize": _same("self boundaries", _VECTOR),
    "addr": _same("vec1 vec2", _VECTOR),
    "affine_grid_generator_backward": {"grad": Tensor(1, 2, 2, 2)},
    "affine_grid_generator affine_grid_generator_backward": {
        "theta": Tensor(1, 2, 3),
        "size": [1, 1, 2, 2],
        "align_corners": True,
    },
    "batch_norm_backward_elemt batch_norm_backward_reduce batch_norm_elemt": _SYNC_NORM
    | {"count": Tensor(1, dtype=torch.int32, grows=False)},
    "batch_norm_gather_stats_with_counts": {"counts": _VECTOR},
    "bincount": {"self": _indices(2)},
    "bmm": _same("self mat2", _BATCH),
    "channel_shuffle im2col": {"self": _image(2)},
    "clamp": {"min": 0},
    "col2im": {"self": Tensor(1, 1, 4)},
    "constant_pad_nd": {"pad": [1, 1]},
    "conv_tbc": _same("self weight", _BATCH) | {"bias": _VECTOR},
    "dot vdot": _same("self tensor other", _VECTOR),
    "embedding embedding_dense_backward embedding_renorm": {"indices": _POSITIONS},
    "embedding_renorm": {"self": _fixed(2, 2), "indices": _indices(2)},
    "fill_diagonal": {"self": Tensor(1, 1)},
    "glu_backward": {"grad_output": Tensor(2, 1)},
    "grid_sampler_2d grid_sampler_2d_backward": _same("grad_output input grid", Tensor(1, 2, 2, 2)),
    "grid_sampler_3d grid_sampler_3d_backward": _same("grad_output input", _image(3))
    | {"grid": Tensor(1, 2, 2, 2, 3)},
    "index_add index_copy index_fill index_reduce index_select put take": {"index": _POSITIONS},
    "index_reduce": {"reduce": "amax"},
    "linalg_cholesky linalg_cholesky_ex inverse": {"self": _DEFINITE},
    "linalg_cross": _same("self other", Tensor(2, 3)),
    "linalg_householder_product ormqr": _same("tau input2", _VECTOR),
    "linalg_ldl_solve linalg_lu_solve lu_unpack": _same("pivots LU_pivots", _PIVOTS),
    "linspace": _same("start end", _SCALAR) | {"out": Tensor(1)},
    "multi_margin_loss multi_margin_loss_backward nll_loss nll_loss_backward nll_loss_forward": _LOSS
    | {"weight": _VECTOR},
    "multilabel_margin_loss multilabel_margin_loss_backward multilabel_margin_loss_forward": _LABELS,
    "native_batch_norm native_batch_norm_backward _native_batch_norm_legit": _BATCH_NORM,
    "native_group_norm native_group_norm_backward": _same("weight bias", _VECTOR)
    | _same("mean rstd", _fixed(1, 1))
    | _same("grad_out input", _BATCH)
    | {"N": 1, "C": 2, "HxW": 2},
    "native_layer_norm native_layer_norm_backward": _same("weight bias", _VECTOR)
    | _same("mean rstd", Tensor(2, 1))
    | {"normalized_shape": [2]},
    "nll_loss2d nll_loss2d_backward nll_loss2d_forward": _LOSS
    | {"self": _image(2), "target": _indices(1, 2, 2), "weight": _VECTOR},
    "one_hot": {"self": _POSITIONS, "num_classes": 2},
    "put": {"source": _VECTOR},
    "repeat": {"repeats": [1] * 9},
    "repeat_interleave": {"repeats": Tensor(1, dtype=torch.int64, grows=False)},
    "take": {"index": _indices(2)},
    "scatter_reduce segment_reduce _segment_reduce_backward": {"reduce": "sum"},
    "segment_reduce _segment_reduce_backward": {"lengths": Tensor(2, dtype=torch.int64), "axis": 0},
}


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
    for ops, arguments in _SHARED.items():
        if stem in ops.split():
            sample |= arguments
    return sample
