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
	lackingOnCPU      = strings.Fields(`_conv_depthwise2d _thnn_fused_gru_cell _thnn_fused_lstm_cell batch_norm_backward_elemt
		batch_norm_backward_reduce batch_norm_elemt batch_norm_gather_stats_with_counts batch_norm_stats`)
)

// frequent are the ops of an ordinary training step, with the common dtypes that CUDA refuses in them
// too. To watch them for those would slow every job, and help none. A name also stands for the ops
// whose names contain it, such as its backward and its foreach form.
var frequent = map[limits.DTypes][]string{
	integers: strings.Fields(`_adam _amp_ _sgd addcdiv addmm avg_pool baddbmm batch_norm bmm conv dropout elu embedding_dense
		group_norm hardsigmoid hardswish layer_norm lerp loss matmul max_pool mean mm norm silu sigmoid_backward softmax
		softplus tanh_backward upsample_bi`),
	limits.Bool: strings.Fields("addcmul argmax clamp hardtanh neg sub threshold topk"),
	0:           strings.Fields("add cat copy div embedding fill mul sum where zero"),
}

func among(stems []string, op limits.Op) bool {
	return slices.Contains(stems, op.Stem()) || slices.Contains(stems, op.Name)
}

func frequency(op limits.Op) (isFrequent bool, refusedByCUDA limits.DTypes) {
	for dtypes, names := range frequent {
		if slices.ContainsFunc(names, func(name string) bool { return strings.Contains(op.Name, name) }) {
			isFrequent, refusedByCUDA = true, refusedByCUDA|dtypes
		}
	}
	return isFrequent, refusedByCUDA
}
