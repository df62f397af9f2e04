package agree

import (
	"slices"
	"strings"

	"torchnpugo/rulegen/chip"
	"torchnpugo/rulegen/dtype"
	"torchnpugo/rulegen/plugin"
	"torchnpugo/rulegen/trace"
)

// leftOut holds arguments that are not asked about. "*" is any op, or any argument.
var leftOut = []struct{ ops, arguments, reason string }{
	{
		"max_pool2d_with_indices_backward max_pool3d_with_indices_backward adaptive_max_pool2d_backward adaptive_max_pool3d_backward",
		"indices", "A card's forward op makes them, in a dtype and shape of its own.",
	},
	{
		"*", "total_weight save_mean save_invstd mean rstd invstd log_alpha neg_log_likelihood buffer noise",
		"The forward op saves them, and a card's may choose another dtype than the built-in device's.",
	},
	{
		"convolution_overrideable convolution_backward_overrideable _nnpack_spatial_convolution", "*",
		"Programs reach them only through convolution, which has the same rules.",
	},
	{"_masked_scale", "*", "Only CUDA's own dropout calls it, and the CPU has no kernel for it."},
	{"batch_norm_stats", "*", "torch_npu has a SyncBatchNorm of its own, in utils/syncbatchnorm.py, which does not call it."},
	{
		"_thnn_fused_lstm_cell_backward_impl", "*",
		"The built-in device also runs nn.LSTM through it, for which a card has other kernels.",
	},
}

func isLeftOut(op, argument string) bool {
	has := func(names, name string) bool { return names == "*" || slices.Contains(strings.Fields(names), name) }
	for _, row := range leftOut {
		if has(row.ops, op) && has(row.arguments, argument) {
			return true
		}
	}
	return false
}

// PyTorch itself takes only one rank in these, so a card's limit could never be met.
var fixedRanks = []string{"bincount"}

// selectors pick elements, and so have a dtype that has nothing to do with that of the values.
var selectors = strings.Fields("index indices offsets mask condition repeats sorter count counts")

// untraceable stands in for checks that the tracer cannot follow. The page must still agree.
var untraceable = []struct {
	functions, parameters string
	takes, alsoOnA5       dtype.Set
	reason                string
}{
	{
		"aclnnMm aclnnMatmul aclnnBatchMatMul aclnnMv", "self mat2 vec", dtype.Floats, dtype.Float8s,
		"The check is a virtual method, CheckInput in matmul/common.",
	},
	{
		"aclnnAddmm aclnnInplaceAddmm aclnnAddbmm aclnnInplaceAddbmm aclnnBaddbmm aclnnInplaceBaddbmm",
		"mat1 mat2 batch1 batch2", dtype.Floats, dtype.Float8s, "The same.",
	},
	{
		"aclnnConvolution aclnnConvolutionBackward", "gradOutput input weight", dtype.Floats, dtype.Float8s,
		"The checks are in classes, ConvolutionChecker and its kin.",
	},
	{"aclnnLinalgVectorNorm", "self", dtype.Floats, 0, "It passes its arguments around in a struct."},
	{"aclnnAvgPool2d", "self", dtype.Floats, 0, "Its list comes from matmul/common, under a name that many files define."},
	{
		"aclnnCat", "tensors", dtype.All &^ dtype.Complex128 &^ dtype.Exotic, dtype.Float8s | dtype.Unsigned,
		"It first builds a new list, without the empty tensors.",
	},
}

func isRefusedUntraced(family chip.Family, function, parameter string, one dtype.Set) bool {
	for _, row := range untraceable {
		if slices.Contains(strings.Fields(row.functions), function) && slices.Contains(strings.Fields(row.parameters), parameter) {
			return one&^row.takes != 0 && (family != chip.A5 || one&row.alsoOnA5 == 0)
		}
	}
	return false
}

// Assumptions settle branches of op-plugin that would otherwise hide a rule.
var Assumptions = plugin.Assumptions{
	Results: map[string]trace.Value{
		// Only a fractional correction sends var and std to the CPU.
		"correction_fits_aclnn_int64": trace.Bool(true),
		// Where internal formats are allowed, a convolution is compiled instead, from kernels that take no more dtypes.
		"CheckForbidInternalFormat": trace.Bool(true),
		// TORCH_NPU_USE_COMPATIBLE_IMPL changes only the strides that bmm passes on.
		"is_compatible_impl_enabled": trace.Bool(false),
		// The op repositories are those of CANN 9.
		"is_gte_cann_version_900": trace.Bool(true),
	},
	// convolution only calls this, through the dispatcher.
	Redispatched: []string{"at::_convolution"},
}
