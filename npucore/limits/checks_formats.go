package limits

import (
	"slices"
	"strings"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
)

const (
	formatDispatch = "torchnpugen/gen.py and op_plugin/config/op_plugin_functions.yaml in Ascend/op-plugin"
	formatsInHCCL  = "torch_npu/csrc/distributed/ProcessGroupHCCL.cpp"
	// A trial that makes w in FRACTAL_NZ changes an option, and so has a process of its own.
	makeTiled = "torch.npu.config.allow_internal_format = True; x = t(32, 32, dtype=float16); w = torch_npu.npu_format_cast(x, 29); "
	// PyTorch turns these into calls that the rules for matrix products and copies judge, or they
	// launch nothing.
	takeTiledOnA5 = "mm bmm addmm matmul baddbmm.dtype copy _to_copy contiguous empty is_pinned _local_scalar_dense _fused_sdp_choice fft_fftshift fft_ifftshift"
)

// ForeachOps holds the stems of the _foreach_ ops that op-plugin has kernels for.
var ForeachOps = strings.Fields(`_foreach_norm _foreach_abs _foreach_acos _foreach_add _foreach_addcdiv _foreach_addcmul
	_foreach_asin _foreach_atan _foreach_ceil _foreach_clamp_max _foreach_clamp_min _foreach_copy _foreach_cos _foreach_cosh
	_foreach_div _foreach_erf _foreach_erfc _foreach_exp _foreach_expm1 _foreach_floor _foreach_frac _foreach_lerp _foreach_log
	_foreach_log10 _foreach_log1p _foreach_log2 _foreach_maximum _foreach_minimum _foreach_mul _foreach_neg _foreach_pow
	_foreach_reciprocal _foreach_round _foreach_sigmoid _foreach_sign _foreach_sin _foreach_sinh _foreach_sqrt _foreach_sub
	_foreach_tan _foreach_tanh _foreach_trunc _foreach_zero`)

// op-plugin lacks these forms, so PyTorch takes them apart.
var foreachInParts = opCheck{ops: `_foreach_add.Tensor _foreach_add_.Tensor _foreach_div.Tensor _foreach_div_.Tensor
	_foreach_mul.Tensor _foreach_mul_.Tensor _foreach_lerp.ScalarList _foreach_lerp_.ScalarList _foreach_copy.`}

var tiledChecks = []opCheck{{
	// These have only an aclnn kernel. The rest of op-plugin's ops hand a tiled tensor to the compiler.
	id: "format/op", kind: findings.InternalFormat, filter: Tiled, on: beforeA5,
	ops: "angle _addmm_activation _fft_c2c _fft_c2r _fft_r2c _fused_adamw_. _fused_sgd _masked_softmax _upsample_bicubic2d_aa* " +
		"_upsample_bilinear2d_aa* _upsample_nearest_exact* adaptive_max_pool3d adaptive_max_pool3d_backward aminmax. " +
		"bitwise_left_shift bitwise_right_shift bucketize exponential isin.Tensor_Tensor linalg_cholesky linalg_solve_triangular " +
		"logit logit_backward nansum reflection_pad3d* replication_pad3d* scatter_reduce signbit unfold_backward",
	inMode: reallyTiles, when: hasTiled,
	says: "Current operator do not support internal format.", source: formatDispatch,
	trial: Trial{Breaks: makeTiled + "w.aminmax()", Keeps: makeTiled + "w.amax()", Alone: true},
}, {
	id: "format/foreach", kind: findings.InternalFormat, filter: Tiled, on: beforeA5,
	ops: strings.Join(ForeachOps, " "), inMode: reallyTiles,
	when:   func(c Call) bool { return hasTiled(c) && !foreachInParts.names(c.Op) },
	says:   "Current operator do not support internal format.",
	remedy: "Pass foreach=False to the optimizer and to clip_grad_norm_, or keep the weights in a plain format.",
	source: formatDispatch,
	trial:  Trial{Breaks: makeTiled + "torch._foreach_norm([w])", Keeps: makeTiled + "torch._foreach_norm([x])", Alone: true},
}, {
	id: "format/op", kind: findings.InternalFormat, filter: Tiled, on: onlyA5,
	ops: "relu *",
	when: func(c Call) bool {
		return hasTiled(c) && !(opCheck{ops: takeTiledOnA5}).names(c.Op)
	},
	says:   "Current device only support aclnn operator, and current operator do not support internal format.",
	source: formatDispatch,
	trial:  Trial{Breaks: makeTiled + "w.relu()", Keeps: makeTiled + "(x @ w).relu()", Alone: true},
}, {
	id: "format/matmul", kind: findings.InternalFormat, filter: Tiled, on: onlyA5,
	ops: "mm bmm addmm matmul", reads: "self",
	when: func(c Call) bool {
		return slices.ContainsFunc(c.Arguments, func(a Argument) bool {
			format, isRight := a.Tensor().Format, a.Name == "mat2" || a.Name == "other"
			return !a.IsOut && format.IsTiled() && (!isRight || !format.isNZ())
		})
	},
	says:   "matmul got not support format in current device: only the right operand may be FRACTAL_NZ.",
	source: "op_plugin/utils/op_api_common.h in Ascend/op-plugin",
	trial:  Trial{Breaks: makeTiled + "w @ x", Keeps: makeTiled + "x @ w", Alone: true},
}, {
	id: "format/copy", kind: findings.InternalFormat, filter: Tiled, on: onlyA5,
	ops: "copy_.", reads: "self src",
	when: func(c Call) bool {
		target := c.Get("self").Tensor()
		return hasTiled(c) && target.OnCard && !target.isEmpty()
	},
	says:   "The copy_ operator with internal format tensors is not supported on Ascend950, only device-to-host copies are supported.",
	source: "torch_npu/csrc/aten/ops/op_api/CopyKernelOpApi.cpp",
	trial:  Trial{Breaks: makeTiled + "w.copy_(x)", Keeps: makeTiled + "w.cpu()", Alone: true},
}}

var tiledCollectiveChecks = []opCheck{{
	id: "format/collective_offset", kind: findings.InternalFormat, filter: Tiled, on: everyChip,
	ops:    "all_reduce reduce broadcast all_gather reduce_scatter gather scatter all_to_all send recv",
	inMode: reallyTiles,
	when: func(c Call) bool {
		// The lists of these three are copied into one plain tensor first.
		isCopied := slices.Contains([]string{"gather", "scatter", "all_to_all"}, c.Op.Name)
		return slices.ContainsFunc(c.Arguments, func(a Argument) bool {
			return (!isCopied || len(a.Tensors) == 1) && slices.ContainsFunc(a.Tensors, func(t Tensor) bool { return t.Format.IsTiled() && t.Offset != 0 })
		})
	},
	says:   "For a tensor of internal format, it's storage_offset must be 0.",
	remedy: "Send the whole tensor, or cast it with torch_npu.npu_format_cast(tensor, torch_npu.Format.ND) before you slice it.",
	source: formatsInHCCL,
	trial:  Trial{Breaks: makeTiled + "dist.all_reduce(w[16:])", Keeps: makeTiled + "dist.all_reduce(w)", Ranks: 2, Alone: true},
}, {
	id: "format/collective_part", kind: findings.Result, filter: Tiled, on: everyChip,
	ops: "all_reduce reduce broadcast", inMode: reallyTiles,
	when: func(c Call) bool {
		return slices.ContainsFunc(slices.Concat(c.Get("inputs").Tensors, c.Get("outputs").Tensors), func(t Tensor) bool {
			return t.Format.IsTiled() && t.Offset == 0 && t.elementCount() < t.Stored
		})
	},
	says:   "for a slice of a tensor in an internal format, HCCL overwrites the whole tensor.",
	remedy: "Cast it with torch_npu.npu_format_cast(tensor, torch_npu.Format.ND) before you slice it.",
	source: formatsInHCCL,
	trial: Trial{
		Breaks: makeTiled + "dist.all_reduce(w[:16]); assert w.cpu()[16:].equal(x.cpu()[16:])",
		Keeps:  makeTiled + "dist.all_reduce(w)", Ranks: 2, Alone: true,
	},
}}

// With allow_internal_format off, a cast on the older chips gives a base format, and on A2 and A3
// it does so before CANN 9.1.
func reallyTiles(target chips.Target) bool {
	return target.InternalFormats || target.Family == chips.A5
}

func hasTiled(c Call) bool {
	return slices.ContainsFunc(c.Arguments, func(a Argument) bool {
		return slices.ContainsFunc(a.Tensors, func(t Tensor) bool { return t.Format.IsTiled() })
	})
}
