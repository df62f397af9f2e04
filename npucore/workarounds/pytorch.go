package workarounds

import (
	"slices"
	"strings"

	"torchnpugo/npucore/limits"
)

// What ops mean in PyTorch, whatever the device. An op that is in none of these lists still gets a
// workaround: the lists only make it faster, or spare it a cost.

// selectors are the arguments that pick elements.
var selectors = strings.Fields("condition index indices mask offsets repeats sorter")

var (
	// movers only pick and place elements, and fill the rest with zero or with `value`.
	movers = strings.Fields(`_index_put_impl _unsafe_index cat channel_shuffle constant_pad_nd embedding fill
		fill_diagonal flip gather im2col index index_copy index_fill index_put index_select masked_fill masked_scatter
		masked_select put reflection_pad1d reflection_pad2d reflection_pad3d repeat repeat_interleave replication_pad1d
		replication_pad2d replication_pad3d roll scatter stack take tril triu where zero`)
	// sums only add elements up.
	sums = strings.Fields("cumsum index_add mean neg scatter_add sum trace")
	// orderings only compare elements, and return some or their places.
	orderings = strings.Fields(`_unique _unique2 amax amin aminmax argmax argmin kthvalue max maximum median min minimum
		nanmedian sort topk unique_consecutive unique_dim`)
	integersBecomeFloats = strings.Fields(`acos acosh asin asinh atan atan2 atanh cos cosh erf erfc erfinv exp exp2 expm1
		log log10 log1p log2 logit logsumexp reciprocal rsqrt sigmoid sin sinc sinh sqrt tan tanh xlogy`)
	// boundToDType give other values in a wider dtype.
	boundToDType      = strings.Fields("bitwise_not nan_to_num nextafter random")
	untaggedPointwise = strings.Fields("__lshift__ __rshift__ complex fill floor_divide masked_fill polar where zero")
	copies            = strings.Fields("copy")
	// batched ops work on the last two dimensions, and the others can be joined.
	batched = strings.Fields("matmul")
	// These hand their backward something that has another form on a card, so both must run in one place.
	// Only a dtype is refused in both.
	boundToBackward = strings.Fields("adaptive_max_pool2d adaptive_max_pool3d ctc_loss dropout max_pool2d max_pool3d")
	lackingOnCPU    = strings.Fields(`_conv_depthwise2d _thnn_fused_gru_cell _thnn_fused_lstm_cell batch_norm_backward_elemt
		batch_norm_backward_reduce batch_norm_elemt batch_norm_gather_stats_with_counts batch_norm_stats`)
)

// To watch an op slows each call of it, so the next three lists spare the ops of an ordinary training
// step. A name in them also stands for the ops that have it among their words, such as its backward.
var (
	// frequent ops are watched only for a dtype or a rank that a job may never have.
	frequent = strings.Fields(`add addmm baddbmm batch_norm bmm cat convolution copy div dropout embedding fill foreach
		gelu index layer_norm lerp matmul mm mul nll_loss silu softmax sub sum where`)
	// CUDA refuses these too, so no job that runs there has the need.
	noIntegersOnCUDA = strings.Fields(`adam adamw addcdiv addmm addmv amp baddbmm bmm convolution cross_entropy dropout elu
		embedding_dense gelu hardsigmoid hardswish leaky_relu lerp loss loss2d matmul mean mish mm mv norm pool2d pool3d
		sgd sigmoid_backward silu softmax softplus std tanh_backward uniform upsample_bicubic2d upsample_bilinear2d var`)
	noBoolsOnCUDA = strings.Fields("addcmul argmax argmin hardtanh neg relu sub threshold topk")
)

func among(stems []string, op limits.Op) bool {
	return slices.Contains(stems, op.Stem()) || slices.Contains(stems, op.Name)
}

func akin(names []string, op limits.Op) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.Contains("_"+op.Name+"_", "_"+name+"_") })
}

func refusedByCUDA(op limits.Op) limits.DTypes {
	switch {
	case akin(noIntegersOnCUDA, op), among(integersBecomeFloats, op) && op.Name != op.Stem():
		return integral
	case akin(noBoolsOnCUDA, op):
		return limits.Bool
	case akin([]string{"bitwise"}, op):
		return limits.Halves | limits.Float32
	}
	return 0
}

// notSelecting returns common dtypes that PyTorch refuses, on any device, where elements are picked.
func notSelecting(op limits.Op, argument string) limits.DTypes {
	const floats = limits.Halves | limits.Float32
	switch {
	case argument == "mask" && among(movers, op):
		return floats | limits.Int32 | limits.Int64
	case argument == "index" && (among(movers, op) || among(sums, op)),
		argument == "indices" && op.Name == "embedding":
		return floats | limits.Bool | limits.Uint8
	case argument == "target" && akin([]string{"nll_loss"}, op):
		return floats | limits.Bool
	}
	return 0
}
