package limits

import (
	"math"
	"slices"
	"strconv"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
)

const (
	float8Operands = "a, one = torch.ones(32, 32).to(float8_e4m3fn).npu(), torch.ones(()).npu(); "
	withGradient   = "p = t(2).requires_grad_(); p.grad = t(2); "
	sgdStep        = withGradient + "torch.optim.SGD([p], 0.1, fused=True, momentum="
	groupNormInput = "x = t(1, 8002, 2).requires_grad_(); "
)

// refusals are calls that CUDA takes and a card does not.
var refusals = slices.Concat([]opCheck{{
	id: "chip/scaled_mm", kind: findings.Argument, on: beforeA5,
	ops:    "_scaled_mm _scaled_mm_v2* _scaled_grouped_mm*",
	says:   "it is supported only on the Ascend950 platform and after.",
	remedy: "Keep the weights in bfloat16 or float16, and use a plain matrix product.",
	source: inOpPlugin("ScaledMmKernelNpuOpApi.cpp and ScaledGroupMmKernelNpuOpApi.cpp"),
	trial:  Trial{Breaks: float8Operands + "torch._scaled_mm(a, a.t(), one, one, out_dtype=float16)", Keeps: "t(32, 32) @ t(32, 32)"},
}, {
	id: "argument/scaled_mm_out_dtype", kind: findings.Argument, on: onlyA5,
	ops: "_scaled_mm", reads: "out_dtype",
	when:   func(c Call) bool { return c.Get("out_dtype").DType()&^floats != 0 },
	says:   "out_dtype must be Float32, BFloat16, or Float16.",
	remedy: "Ask for bfloat16, and cast the result.",
	source: inOpPlugin("ScaledMmKernelNpuOpApi.cpp"),
	trial: Trial{
		Breaks: float8Operands + "torch._scaled_mm(a, a.t(), one, one, out_dtype=float8_e4m3fn)",
		Keeps:  float8Operands + "torch._scaled_mm(a, a.t(), one, one, out_dtype=bfloat16)",
	},
}, {
	id: "argument/scaled_mm_scale_result", kind: findings.Argument, on: onlyA5,
	ops: "_scaled_mm", reads: "scale_result",
	when:   func(c Call) bool { return c.Get("scale_result").Given },
	says:   "scale_result is not supported currently.",
	remedy: "Leave it out: it counts only for a float8 result.",
	source: inOpPlugin("ScaledMmKernelNpuOpApi.cpp"),
	trial: Trial{
		Breaks: float8Operands + "torch._scaled_mm(a, a.t(), one, one, scale_result=one, out_dtype=bfloat16)",
		Keeps:  float8Operands + "torch._scaled_mm(a, a.t(), one, one, out_dtype=bfloat16)",
	},
}, {
	id: "argument/fused_sgd_momentum", kind: findings.Argument, on: fromA2,
	ops: "_fused_sgd", reads: "momentum",
	when:   func(c Call) bool { return c.Get("momentum").Real == 0 },
	says:   "momentum must be positive, but got 0.",
	remedy: "Make the optimizer without fused=True.",
	source: inOpPlugin("FusedSgdKernelOpApi.cpp"),
	trial:  Trial{Breaks: sgdStep + "0).step()", Keeps: sgdStep + "0.9).step()"},
}, {
	id: "argument/max_pool2d_dilation", kind: findings.Argument, on: a2AndA3, viaAclnn: true,
	ops: "max_pool2d_with_indices", reads: "dilation",
	when:   func(c Call) bool { return c.Get("dilation").exceeds(1) },
	says:   "dilation only support 1.",
	remedy: "Use max_pool3d with a depth of 1, which takes a dilation.",
	source: "pooling/max_pool3d_with_argmax_v2 in " + opsNN,
	trial:  Trial{Breaks: "F.max_pool2d(t(1, 1, 8, 8), 2, dilation=2)", Keeps: "F.max_pool2d(t(1, 1, 8, 8), 2)"},
}, {
	id: "shape/conv_transpose_reach", kind: findings.Shape, on: a2AndA3,
	ops: "convolution _convolution", reads: "input weight padding dilation transposed",
	inMode: convolvesInAclnn,
	when:   anyTransposedReach(func(reach int64, _ int) bool { return reach > 255 }),
	says:   "a transposed convolution must meet (filter - 1) * dilations - pads <= 255 in height and width.",
	remedy: "Use a matrix product and F.fold, or torch.istft if that is what this computes.",
	source: "conv/convolution_forward in " + opsNN,
	trial:  Trial{Breaks: "F.conv_transpose1d(t(1, 2, 4), t(2, 1, 512), stride=4)", Keeps: "F.conv_transpose1d(t(1, 2, 4), t(2, 1, 128), stride=4)"},
}, {
	id: "argument/conv_transpose3d_padding", kind: findings.Argument, on: a2AndA3,
	ops: "convolution _convolution", reads: "input weight padding dilation transposed",
	when:   anyTransposedReach(func(reach int64, axes int) bool { return axes == 3 && reach < 0 }),
	says:   "a transposed 3D convolution must meet 0 <= (filter - 1) * dilations - pads in height and width.",
	remedy: "Pass less padding, and slice the result.",
	source: "conv/convolution_forward in " + opsNN,
	trial: Trial{
		Breaks: "F.conv_transpose3d(t(1, 2, 6, 6, 6), t(2, 2, 2, 2, 2), padding=2)",
		Keeps:  "F.conv_transpose3d(t(1, 2, 6, 6, 6), t(2, 2, 2, 2, 2), padding=1)",
	},
}, {
	id: "argument/pad2d_backward_bfloat16", kind: findings.Argument, on: fromA2, viaAclnn: true,
	ops: "reflection_pad2d_backward replication_pad2d_backward", reads: "grad_output padding",
	suspects: suspecting(BFloat16, "grad_output"),
	when: func(c Call) bool {
		padding := c.Get("padding")
		return holds("grad_output", BFloat16)(c) && padding.exceeds(7) && (padding.along(2) != 0 || padding.along(3) != 0)
	},
	says:   "bf16 only supports h dim no pad or padding values less than 7 or equal 7.",
	remedy: "Pad in float32.",
	source: "conversion/pad_v3_grad_replicate in " + opsMath,
	trial: Trial{
		Breaks: "F.pad(t(1, 1, 16, 16, dtype=bfloat16).requires_grad_(), (8, 8, 8, 8), 'reflect').sum().backward()",
		Keeps:  "F.pad(t(1, 1, 16, 16, dtype=bfloat16).requires_grad_(), (7, 7, 7, 7), 'reflect').sum().backward()",
	},
}, {
	id: "argument/linear1d_backward_scale", kind: findings.Argument, on: a2AndA3, viaAclnn: true,
	ops: "upsample_linear1d_backward", reads: "output_size input_size scales",
	when: func(c Call) bool {
		// A longer result takes another path, which has no such limit.
		length := c.Get("output_size").Integer()
		return length < 1_000_000 && length > 500*c.Get("input_size").along(2) && (!c.Get("scales").Given || c.Get("scales").Real > 500)
	},
	says:   "scales is too large: the gradient of a linear interpolation takes a factor of at most 500.",
	remedy: "Interpolate in two steps, or detach the input.",
	source: "image/upsample_bilinear2d_grad in hicann/ops-cv",
	trial: Trial{
		Breaks: "F.interpolate(t(1, 1, 4).requires_grad_(), scale_factor=512, mode='linear').sum().backward()",
		Keeps:  "F.interpolate(t(1, 1, 4).requires_grad_(), scale_factor=256, mode='linear').sum().backward()",
	},
}, {
	id: "shape/affine_grid_backward", kind: findings.Shape, on: fromA2, viaAclnn: true,
	ops: "affine_grid_generator_backward", reads: "size",
	when:   func(c Call) bool { return len(c.Get("size").Integers) == 5 },
	says:   "AffineGridGeneratorBackward needs 4d (spatial) input.",
	remedy: "Make the grid of a volume with a matrix product.",
	source: inOpPlugin("AffineGridGeneratorBackwardKernelNpuOpApi.cpp"),
	trial: Trial{
		Breaks: "F.affine_grid(t(1, 3, 4).requires_grad_(), (1, 1, 2, 2, 2), False).sum().backward()",
		Keeps:  "F.affine_grid(t(1, 2, 3).requires_grad_(), (1, 1, 2, 2), False).sum().backward()",
	},
}, {
	id: "argument/group_norm_eps", kind: findings.Argument, on: fromA2, viaAclnn: true,
	ops: "native_group_norm", reads: "eps",
	when:   func(c Call) bool { return c.Get("eps").Real <= 0 },
	says:   "Expected eps to be greater than 0.",
	source: "norm/group_norm in " + opsNN,
	trial:  Trial{Breaks: "F.group_norm(t(2, 4, 3), 2, eps=0.0)", Keeps: "F.group_norm(t(2, 4, 3), 2)"},
}, {
	id: "shape/group_norm_backward", kind: findings.Shape, on: a2AndA3, viaAclnn: true,
	ops: "native_group_norm_backward", reads: "C group",
	when:   func(c Call) bool { return c.Get("C").Integer() > 8000*c.Get("group").Integer() },
	says:   "Expected C / group <= 8000 to be true, but got false.",
	remedy: "Use more groups, or layer_norm.",
	source: "norm/group_norm_grad in " + opsNN,
	trial: Trial{
		Breaks: groupNormInput + "F.group_norm(x, 1, t(8002), t(8002)).sum().backward()",
		Keeps:  groupNormInput + "F.group_norm(x, 2, t(8002), t(8002)).sum().backward()",
	},
}, {
	id: "shape/cholesky", kind: findings.Shape, on: a2AndA3,
	ops: "linalg_cholesky", reads: "self",
	when:   func(c Call) bool { return c.Get("self").Tensor().extent(-1) > 8192 },
	says:   "The last dim must be less than or equal to 8192.",
	remedy: "Factor the matrix on the CPU.",
	source: "math/cholesky in " + opsMath,
	trial:  Trial{Breaks: "torch.linalg.cholesky(t(1, 1).expand(8193, 8193))", Keeps: "torch.linalg.cholesky(torch.eye(4).npu())"},
}, {
	id: "argument/unitriangular", kind: findings.Argument, on: a2AndA3,
	ops: "linalg_solve_triangular", reads: "self unitriangular",
	suspects: suspecting(Float64|complexes, "self"),
	when:     func(c Call) bool { return c.Get("unitriangular").Integer() == 1 && holds("self", Float64|complexes)(c) },
	says:     "unitriangular mode only support float.",
	remedy:   "Solve in float32, or put ones on the diagonal yourself.",
	source:   "math/triangular_solve in " + opsMath,
	trial: Trial{
		Breaks: "torch.linalg.solve_triangular(t(2, 2, dtype=float64), t(2, 2, dtype=float64), upper=True, unitriangular=True)",
		Keeps:  "torch.linalg.solve_triangular(t(2, 2), t(2, 2), upper=True, unitriangular=True)",
	},
}, {
	id: "shape/masked_softmax", kind: findings.Shape, on: a2AndA3,
	ops: "_masked_softmax", reads: "self dim mask_type",
	when:   func(c Call) bool { return isMaskedSoftmaxOnCard(c) && c.Get("self").Tensor().extent(-1) > 4096 },
	says:   "Expected x and mask dim4 in range of (0, 4096].",
	remedy: "Use masked_fill and softmax.",
	source: "vfusion/scaled_masked_softmax_v2 in " + opsNN,
	trial: Trial{
		Breaks: "x = t(1, 1, 32, 4128); torch._masked_softmax(x, x > 0.8, 3, 2)",
		Keeps:  "x = t(1, 1, 32, 4096); torch._masked_softmax(x, x > 0.8, 3, 2)",
	},
}, {
	id: "shape/right_shift", kind: findings.Shape, on: fromA2, viaAclnn: true,
	ops: "__rshift__.Tensor", reads: "self other",
	when:   func(c Call) bool { return c.Get("self").Tensor().isStretchedBy(c.Get("other").Tensor()) },
	says:   "Shape of out should be that of the broadcast: >> makes its result in the shape of the left operand.",
	remedy: "Call expand on the left operand first.",
	source: inOpPlugin("__Rshift__KernelNpuOpApi.cpp") + ", and math/right_shift in " + opsMath,
	trial: Trial{
		Breaks: "t(2, 1, dtype=int32) >> t(4, dtype=int32)",
		Keeps:  "t(2, 1, dtype=int32).expand(2, 4) >> t(4, dtype=int32)",
	},
}, {
	// SiP's asdFftExec functions take only single precision. Without them, a transform is a chain of
	// matrix products. stft has another kernel, which takes float64.
	id: "dtype/fft", kind: findings.DType, on: fromA2,
	ops: "_fft_r2c _fft_c2c _fft_c2r", reads: "self dim",
	suspects: suspecting(Float64|Complex128, "self"),
	when: func(c Call) bool {
		isLong := func(dim int64) bool { return c.Get("self").Tensor().extent(int(dim)) > 1 }
		return holds("self", Float64|Complex128)(c) && slices.ContainsFunc(c.Get("dim").Integers, isLong)
	},
	says:   "a transform in double precision fails, in asdFftExec or in aclnnMatmul: not implemented for DT_DOUBLE.",
	remedy: "Transform float32 or complex64, or do this step on the CPU.",
	source: inOpPlugin("FFTc2cKernelNpuOpApi.cpp"),
	trial:  Trial{Breaks: "torch.fft.fft2(t(4, 4, dtype=float64))", Keeps: "torch.fft.fft2(t(4, 4))"},
}, {
	id: "dtype/isin_sorting", kind: findings.DType, on: a2AndA3, viaAclnn: true,
	ops: "isin.Tensor_Tensor isin.Tensor_Tensor_out", reads: "elements test_elements",
	suspects: suspecting(Float64, "elements", "test_elements"),
	when: func(c Call) bool {
		count, tests := c.Get("elements").Tensor().elementCount(), c.Get("test_elements").Tensor().elementCount()
		isSorted := count > 0 && tests >= int64(10*math.Pow(float64(count), 0.145))
		return isSorted && (holds("elements", Float64)(c) || holds("test_elements", Float64)(c))
	},
	says:   "with this many test elements it sorts them, and aclnnSort is not implemented for DT_DOUBLE.",
	remedy: "Compare in float32 or int64, or do this step on the CPU.",
	source: inOpPlugin("IsInKernelNpuOpApi.cpp"),
	trial: Trial{
		Breaks: "torch.isin(t(2, dtype=float64), t(64, dtype=float64))",
		Keeps:  "torch.isin(t(2, dtype=float64), t(4, dtype=float64))",
	},
}}, []opCheck{
	conv3dLimit("stride", 63, "stride=(1, 64, 1)"),
	conv3dLimit("padding", 255, "padding=(0, 256, 0)"),
	conv3dLimit("dilation", 255, "dilation=(1, 256, 1)"),
})

// op-plugin hands convolutions in one and two dimensions to the compiler if formats may be tiled.
func convolvesInAclnn(target chips.Target) bool {
	return target.Compatible || !target.JIT && !target.InternalFormats
}

// The reach is the padding of the plain convolution that a card runs in place of a transposed one.
func anyTransposedReach(isRefused func(reach int64, axes int) bool) func(Call) bool {
	return func(c Call) bool {
		weight := c.Get("weight").Tensor()
		axes := len(weight.Shape) - 2
		if c.Get("transposed").Integer() == 0 || c.Get("input").Tensor().isEmpty() || weight.isEmpty() {
			return false
		}
		for axis := max(axes-2, 0); axis < axes; axis++ {
			if isRefused((weight.extent(2+axis)-1)*c.Get("dilation").along(axis)-c.Get("padding").along(axis), axes) {
				return true
			}
		}
		return false
	}
}

func conv3dLimit(argument string, most int64, breaking string) opCheck {
	const call = "F.conv3d(t(1, 2, 3, 300, 3), t(2, 2, 2, 2, 2), "
	return opCheck{
		id: "argument/conv3d_" + argument, kind: findings.Argument, on: a2AndA3,
		ops: "convolution _convolution", reads: "input weight transposed " + argument,
		when: func(c Call) bool {
			// float16 has another kernel, whose checks are not published.
			input, weight := c.Get("input").Tensor(), c.Get("weight").Tensor()
			if len(weight.Shape) != 5 || weight.DType&(Float32|BFloat16) == 0 || c.Get("transposed").Integer() == 1 || input.isEmpty() {
				return false
			}
			isMatrixProduct := weight.extent(3)*weight.extent(4) == 1 || input.extent(3) == weight.extent(3) && input.extent(4) == weight.extent(4)
			return !isMatrixProduct && max(c.Get(argument).along(1), c.Get(argument).along(2)) > most
		},
		says:   "a 3D convolution takes a " + argument + " of at most " + strconv.FormatInt(most, 10) + " in height and width.",
		source: "conv/conv3d_v2 in " + opsNN,
		trial:  Trial{Breaks: call + breaking + ")", Keeps: call + argument + "=(1, 2, 1))"},
	}
}
