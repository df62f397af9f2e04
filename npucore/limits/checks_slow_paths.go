package limits

import (
	"math"
	"slices"

	"torchnpugo/npucore/findings"
)

const (
	onHost  = "it copies its tensors to the host, and runs on the CPU"
	onAICPU = "runs on the card's AI CPU, which is far slower than its AI cores."
	// Small integer tensors are everywhere in ordinary models, and cost the AI CPU some tens of
	// microseconds. So unless the vendor warns too, only larger ones are reported.
	manyElements = 1 << 17

	scatterOperands = "x, i = t(4), t(2, dtype=int64); "
	antialiasOps    = "_upsample_bilinear2d_aa _upsample_bicubic2d_aa"
	notOnTheAICores = Int64 | Float64
)

// slowPaths are the calls of an op with a kernel that go to the host's CPU, or to the AI CPU.
var slowPaths = []opCheck{{
	id: "cpu_path/scatter_reduce", kind: findings.CPUFallback, on: beforeA5,
	ops: "scatter_reduce.two scatter_reduce_.two", reads: "self reduce include_self",
	when: func(c Call) bool {
		return c.Get("reduce").Text != "sum" || c.Get("include_self").Integer() == 0 || c.Get("self").Tensor().DType != Float32
	},
	says:   onHost + ", but for a float32 sum with include_self=True.",
	remedy: "For a sum or a mean, use scatter_add or index_add.",
	source: inOpPlugin("ScatterReduceKernelNpuOpApi.cpp"),
	trial:  Trial{Breaks: scatterOperands + "x.scatter_reduce(0, i, x, 'amax')", Keeps: scatterOperands + "x.scatter_reduce(0, i, x, 'sum')"},
}, {
	id: "cpu_path/scatter_reduce", kind: findings.CPUFallback, on: onlyA5,
	ops:    "scatter_reduce.two scatter_reduce_.two",
	says:   onHost + ".",
	remedy: "For a sum or a mean, use scatter_add or index_add.",
	source: inOpPlugin("ScatterReduceKernelNpuOpApi.cpp"),
	trial:  Trial{Breaks: scatterOperands + "x.scatter_reduce(0, i, x, 'sum')", Keeps: scatterOperands + "x.scatter_add(0, i, x)"},
}, {
	id: "cpu_path/fused_adam", kind: findings.CPUFallback, on: fromA2,
	ops:    "_fused_adam _fused_adamw_.tensor_lr",
	says:   "it has no NPU kernel, so for every step " + onHost + ".",
	remedy: "Leave out fused=True, or use AdamW with a learning rate that is a number.",
	source: "op_plugin/config/op_plugin_functions.yaml in Ascend/op-plugin",
	trial: Trial{
		Breaks: withGradient + "torch.optim.Adam([p], fused=True).step()", Keeps: withGradient + "torch.optim.AdamW([p], fused=True).step()",
		Warns: "aten::_fused_adam_",
	},
}, {
	id: "cpu_path/correction", kind: findings.CPUFallback, on: fromA2, viaAclnn: true,
	ops:   "std.correction std.correction_out var.correction var.correction_out std_mean.correction var_mean.correction",
	reads: "correction",
	when:  func(c Call) bool { return c.Get("correction").Real != math.Trunc(c.Get("correction").Real) },
	says:  "with a correction that is no whole number " + onHost + ".", remedy: "Use correction=0, and scale the result.",
	source: inOpPlugin("VarKernelNpuOpApi.cpp, StdKernelNpuOpApi.cpp and StdMeanKernelNpuOpApi.cpp"),
	trial:  Trial{Breaks: "t(4).var(correction=0.5)", Keeps: "t(4).var(correction=1)"},
}, {
	id: "cpu_path/embedding_bag_weights", kind: findings.CPUFallback, on: fromA2,
	ops:    "_embedding_bag_per_sample_weights_backward",
	says:   "for the gradient of per_sample_weights " + onHost + ", with the whole table.",
	remedy: "Use embedding, multiply by the weights, and sum.",
	source: inOpPlugin("EmbeddingBagPerSampleWeightsBackwardKernelNpuOpApi.cpp"),
	trial: Trial{
		Breaks: "F.embedding_bag(t(1, 2, dtype=int64), t(3, 8), mode='sum', per_sample_weights=t(1, 2).requires_grad_()).sum().backward()",
		Keeps:  "F.embedding_bag(t(1, 2, dtype=int64), t(3, 8), mode='sum', per_sample_weights=t(1, 2))",
	},
}, {
	id: "cpu_path/masked_softmax", kind: findings.CPUFallback, on: fromA2,
	ops: "_masked_softmax", reads: "self dim mask_type",
	when:   func(c Call) bool { return !isMaskedSoftmaxOnCard(c) },
	says:   onHost + ", but for the last of 4 dimensions with a mask of the same shape.",
	remedy: "If nn.MultiheadAttention made the call, use torch.backends.mha.set_fastpath_enabled(False).",
	source: inOpPlugin("MaskedSoftMaxKernelNpuOpApi.cpp"),
	trial: Trial{
		Breaks: "x = t(32, 32); torch._masked_softmax(x, x > 0.8, 1, 2)",
		Keeps:  "x = t(1, 1, 32, 32); torch._masked_softmax(x, x > 0.8, 3, 2)",
		Warns:  "aten::_masked_softmax need to be met",
	},
}, {
	id: "cpu_path/adaptive_max_pool3d", kind: findings.CPUFallback, on: fromA2,
	ops: "adaptive_max_pool3d adaptive_max_pool3d_backward", reads: "self",
	suspects: suspecting(Float64, "self"), when: holds("self", Float64),
	says: "in float64 " + onHost + ".", remedy: "Use float32.",
	source: inOpPlugin("AdaptiveMaxPool3dKernelNpuOpApi.cpp"),
	trial: Trial{
		Breaks: "F.adaptive_max_pool3d(t(1, 1, 4, 4, 4, dtype=float64), 2)", Keeps: "F.adaptive_max_pool3d(t(1, 1, 4, 4, 4), 2)",
		Warns: "adaptive_max_pool3d is not supported by NPU",
	},
}, {
	id: "cpu_path/antialias", kind: findings.CPUFallback, on: fromA2,
	ops: antialiasOps, reads: "self output_size scales_h scales_w",
	when: func(c Call) bool {
		return slices.ContainsFunc(shrinkFactors(c, c.Get("self").Tensor().Shape), func(factor float32) bool { return factor > 50 })
	},
	says: "to shrink an image more than 50 times " + onHost + ".", remedy: "Shrink it in two steps.",
	source: inOpPlugin("UpsampleBilinear2dAAKernelNpuOpApi.cpp and UpsampleBicubic2dAAKernelNpuOpApi.cpp"),
	trial: Trial{
		Breaks: "F.interpolate(t(1, 1, 128, 8), (2, 2), mode='bilinear', antialias=True)",
		Keeps:  "F.interpolate(t(1, 1, 64, 8), (2, 2), mode='bilinear', antialias=True)",
	},
},
	antialiasBackwardOnHost("bilinear", "Bilinear", 0.02),
	antialiasBackwardOnHost("bicubic", "Bicubic", 0.03),
	onHostBeforeA2("antialias", antialiasOps+" _upsample_bilinear2d_aa_backward _upsample_bicubic2d_aa_backward", "UpsampleBilinear2dAAKernelNpuOpApi.cpp", Trial{
		Breaks: "F.interpolate(t(1, 1, 8, 8), (2, 2), mode='bilinear', antialias=True)", Keeps: "F.interpolate(t(1, 1, 8, 8), (2, 2), mode='bilinear')",
	}),
	onHostBeforeA2("logit", "logit logit_backward", "LogitKernelNpuOpApi.cpp", Trial{
		Breaks: "t(2).logit()", Keeps: "t(2).log()", Warns: "aten::logit",
	}),
	onHostBeforeA2("unfold_backward", "unfold_backward", "UnfoldBackwardLernelNpuOpApi.cpp", Trial{
		Breaks: "torch.ops.aten.unfold_backward(t(2, 2), [4], 0, 2, 2)", Keeps: "t(4).unfold(0, 2, 2)", Warns: "aten::unfold_backward",
	}), {
		id: "slow_core/sort", kind: findings.SlowCore, on: a2AndA3, viaAclnn: true,
		ops: "sort", reads: "self",
		suspects: suspecting(integers|Bool, "self"), when: holds("self", integers|Bool),
		says:   "sort and argsort can not support integers on AiCore, so this " + onAICPU,
		remedy: "Sort a float32 copy, which is exact for values up to 2^24.",
		source: inOpPlugin("ArgSortKernelNpuOpApi.cpp") + ", and math/sort in " + opsMath,
		trial:  Trial{Breaks: "t(4, dtype=int64).argsort()", Keeps: "t(4).argsort()", Warns: "is running on AiCpu"},
	}, {
		id: "slow_core/topk", kind: findings.SlowCore, on: a2AndA3, viaAclnn: true,
		ops: "topk", reads: "self",
		suspects: suspecting(integers|Float64, "self"), when: holdsMany("self", integers|Float64),
		says: "on integers or float64 it " + onAICPU, remedy: "Use a float32 copy, which is exact for integers up to 2^24.",
		source: "math/topk in " + opsMath,
		trial:  Trial{Breaks: "t(1 << 17, dtype=int64).topk(2)", Keeps: "t(1 << 17).topk(2)"},
	}, {
		id: "slow_core/cumsum", kind: findings.SlowCore, on: a2AndA3, viaAclnn: true,
		ops: "cumsum.", reads: "self dtype",
		suspects: suspecting(integers|Bool|Float64, "self", "dtype"),
		when: func(c Call) bool {
			if dtype := c.Get("dtype"); dtype.Given {
				return dtype.DType()&notOnTheAICores != 0 && holdsMany("self", common)(c)
			}
			return holdsMany("self", integers|Bool|Float64)(c)
		},
		says: "with a result in int64 or float64 it " + onAICPU, remedy: "Pass dtype=torch.int32 or torch.float32.",
		source: "math/cumsum in " + opsMath,
		trial:  Trial{Breaks: "t(1 << 17, dtype=int32).cumsum(0)", Keeps: "t(1 << 17, dtype=int32).cumsum(0, dtype=int32)"},
	}, {
		id: "slow_core/scatter_add", kind: findings.SlowCore, on: a2AndA3, viaAclnn: true,
		ops: "scatter_add", reads: "self",
		suspects: suspecting(notOnTheAICores, "self"), when: holdsMany("self", notOnTheAICores),
		says: "into int64 or float64 it " + onAICPU, remedy: "Count in int32 or float32.",
		source: "index/scatter_elements_v2 in " + opsNN,
		trial: Trial{
			Breaks: "t(1 << 17, dtype=int64).scatter_add(0, t(2, dtype=int64), t(2, dtype=int64))",
			Keeps:  "t(1 << 17, dtype=int32).scatter_add(0, t(2, dtype=int64), t(2, dtype=int32))",
		},
	}}

func holdsMany(argument string, dtypes DTypes) func(Call) bool {
	return func(c Call) bool {
		return c.Get(argument).holding(dtypes) != 0 && c.Get(argument).Tensor().elementCount() >= manyElements
	}
}

func isMaskedSoftmaxOnCard(c Call) bool {
	dim := c.Get("dim")
	return len(c.Get("self").Tensor().Shape) == 4 && c.Get("mask_type").Integer() == 2 &&
		(!dim.Given || dim.Integer() == -1 || dim.Integer() == 3)
}

// shrinkFactors gives the input's height and width over the output's, rounded as op-plugin does.
func shrinkFactors(c Call, input []int64) (factors []float32) {
	for axis, name := range []string{"scales_h", "scales_w"} {
		if scale, size := c.Get(name).Real, c.Get("output_size").along(axis); scale > 0 {
			factors = append(factors, float32(1/scale))
		} else if len(input) == 4 && size > 0 {
			factors = append(factors, float32(float64(input[2+axis])/float64(size)))
		}
	}
	return factors
}

func antialiasBackwardOnHost(mode, title string, least float32) opCheck {
	const call = "F.interpolate(t(1, 1, 2, 2).requires_grad_(), "
	rest := ", mode='" + mode + "', antialias=True).sum().backward()"
	return opCheck{
		id: "cpu_path/antialias_" + mode + "_backward", kind: findings.CPUFallback, on: fromA2,
		ops: "_upsample_" + mode + "2d_aa_backward", reads: "output_size input_size scales_h scales_w",
		when: func(c Call) bool {
			return slices.ContainsFunc(shrinkFactors(c, c.Get("input_size").Integers), func(factor float32) bool { return factor < least })
		},
		says: "for an image that was enlarged this much " + onHost + ".", remedy: "Leave out antialias when enlarging.",
		source: inOpPlugin("Upsample" + title + "2dAABackwardKernelNpuOpApi.cpp"),
		trial:  Trial{Breaks: call + "(128, 4)" + rest, Keeps: call + "(32, 4)" + rest},
	}
}

func onHostBeforeA2(name, ops, file string, trial Trial) opCheck {
	return opCheck{
		id: "cpu_path/" + name, kind: findings.CPUFallback, on: beforeA2, ops: ops,
		says: onHost + ".", source: inOpPlugin(file), trial: trial,
	}
}
