package ops

import (
	"slices"
	"strings"

	"torchnpugo/npucore/limits"
)

// HasContiguousResults reports whether a card's new results are contiguous, where CUDA's may follow
// the strides of an input. op-plugin allocates nearly all with apply_tensor_without_format.
func (r *Record) HasContiguousResults() bool {
	hasOwnLayout := func(prefix string) bool { return strings.HasPrefix(r.Op.Name, prefix) }
	return r.Op.Namespace == limits.Aten && !r.fallsBack() && !isListed(allocatedByPyTorch, r.Op) &&
		!slices.ContainsFunc(ownLayoutPrefixes, hasOwnLayout)
}

// op-plugin has only the out= form of these, or of the op that PyTorch composes them of.
var allocatedByPyTorch = []string{
	"bitwise_left_shift", "bitwise_right_shift", "gcd", "gelu", "isneginf", "isposinf", "signbit",
	"softplus_backward", "triangular_solve",
}

// Attention has a path of its own, and a card transposes some results of the others.
var ownLayoutPrefixes = []string{"_scaled_dot_product", "_linalg_svd", "_fft", "affine_grid_generator_backward"}
