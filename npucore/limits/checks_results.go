package limits

import (
	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
)

const (
	geluOfMinus3 = "x = torch.full((1,), -3.0); "
	adamWStep    = withGradient + "before = p.detach().cpu(); o = torch.optim.AdamW([p], fused=True); "
)

// ScaleIgnored is the id of the rule that a fused AdamW step breaks under a GradScaler.
const ScaleIgnored = "result/fused_adamw_scaling"

// otherResults are the calls to which a card gives another answer than CUDA, and no error.
var otherResults = []opCheck{{
	// Nearly every model has this op, and the two forms differ by less than 5e-4.
	id: "result/gelu", kind: findings.Result, on: beforeA5, silent: true,
	ops: "gelu gelu_backward", reads: "approximate",
	inMode:   func(target chips.Target) bool { return target.JIT || !target.Compatible },
	override: Override{Argument: "approximate", Text: "tanh"},
	says:     "it is the tanh form, whatever approximate says.",
	source:   inOpPlugin("GeluOutKernelNpuOpApi.cpp and GeluBackwardKernelNpuOpApi.cpp"),
	trial: Trial{
		Breaks: geluOfMinus3 + "assert (F.gelu(x.npu()).cpu() - F.gelu(x)).abs() < 1e-4",
		Keeps:  geluOfMinus3 + "assert (F.gelu(x.npu(), approximate='tanh').cpu() - F.gelu(x, approximate='tanh')).abs() < 1e-4",
	},
}, {
	id: ScaleIgnored, kind: findings.Result, effect: findings.Corrupts, on: fromA2,
	ops: "_fused_adamw_.", reads: "grad_scale found_inf",
	when:     func(c Call) bool { return holds("grad_scale", Float32)(c) || holds("found_inf", Float32)(c) },
	suspects: suspecting(Float32, "grad_scale", "found_inf"),
	says:     "it ignores grad_scale and found_inf, so under a GradScaler the step after an overflow is not skipped, and the weights become NaN.",
	remedy:   "Make the optimizer without fused=True, or train in bfloat16 with no GradScaler.",
	source:   inOpPlugin("FusedAdamWKernelNpuOpApi.cpp"),
	trial: Trial{
		Breaks: adamWStep + "o.found_inf = torch.ones(()).npu(); o.step(); assert p.cpu().equal(before)",
		Keeps:  adamWStep + "o.step()",
	},
}, {
	id: "result/max_pool2d_indices", kind: findings.Result, on: beforeA5,
	ops: "max_pool2d_with_indices", calledBy: "max_pool1d_with_indices max_pool2d_with_indices",
	inMode: func(target chips.Target) bool { return target.JIT || !target.Compatible },
	says:   "return_indices gives a bit mask of another shape and dtype, which only the backward pass can read. max_unpool2d fails on it.",
	remedy: "Set TORCH_NPU_USE_COMPATIBLE_IMPL=1, which gives int32 indices.",
	source: inOpPlugin("MaxPool2dWithIndicesKernelNpuOpApi.cpp"),
	trial: Trial{
		Breaks: "y, i = F.max_pool2d(t(1, 1, 4, 4), 2, return_indices=True); assert i.shape == y.shape",
		Keeps:  "F.max_pool2d(t(1, 1, 4, 4), 2)",
	},
}, {
	id: "result/max_pool3d_indices", kind: findings.Result, on: fromA2, viaAclnn: true,
	ops: "max_pool3d_with_indices", calledBy: "max_pool3d_with_indices",
	says:   "return_indices gives int32, not int64.",
	remedy: "Call long() on the indices.",
	source: inOpPlugin("MaxPool3dWithIndicesKernelNpuOpApi.cpp"),
	trial: Trial{
		Breaks: "assert F.max_pool3d(t(1, 1, 4, 4, 4), 2, return_indices=True)[1].dtype == int64",
		Keeps:  "F.max_pool3d(t(1, 1, 4, 4, 4), 2)",
	},
}, {
	id: "result/argmin_keepdim", kind: findings.Result, on: fromA2, viaAclnn: true,
	ops: "argmin", reads: "self dim keepdim",
	when: func(c Call) bool {
		return !c.Get("dim").Given && c.Get("keepdim").Integer() == 1 && len(c.Get("self").Tensor().Shape) > 0
	},
	says:   "with no dim it ignores keepdim, and the result has no dimensions.",
	remedy: "Reshape the result.",
	source: inOpPlugin("ArgminKernelNpuOpApi.cpp"),
	trial:  Trial{Breaks: "assert t(2, 2).argmin(keepdim=True).dim() == 2", Keeps: "assert t(2, 2).argmin(0, keepdim=True).dim() == 2"},
}}
