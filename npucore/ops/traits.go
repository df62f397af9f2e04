package ops

import (
	"slices"
	"strings"

	"torchnpugo/npucore/limits"
)

// Traits is the part of a record that is the same on every chip, and so is known before one is chosen.
type Traits struct {
	// Whole says that Ascend has one kernel for an op which PyTorch composes of others.
	Whole bool
	// WholeIfSuspect ops are whole only in a call that their rules may refuse.
	WholeIfSuspect bool
	// IndexesFirst ops touch only some elements of their first argument.
	IndexesFirst bool
	// OwnBackward says that the vendor replaces PyTorch's backward formula.
	OwnBackward bool
	Autocast    Autocast
}

// TraitsOf looks an op up.
func TraitsOf(op limits.Op) Traits {
	if op.Namespace != limits.Aten {
		return Traits{}
	}
	return Traits{
		Whole:          isListed(wholeOps, op),
		WholeIfSuspect: isListed(wholeIfSuspect, op) || isListed(limits.ForeachOps, op),
		OwnBackward:    isListed(ownBackward, op),
		IndexesFirst:   slices.ContainsFunc(indexingPrefixes, func(prefix string) bool { return strings.HasPrefix(op.Name, prefix) }),
		Autocast:       autocastPolicies[strings.TrimSuffix(op.Name+"."+op.Overload, ".")],
	}
}

// Only those whose parts would get another verdict than the whole. They are in op-plugin's
// op_plugin_functions.yaml or torch_npu/csrc/aten/npu_native_functions.yaml.
var wholeOps = []string{
	"affine_grid_generator", "binary_cross_entropy_with_logits", "cdist", "celu", "constant_pad_nd",
	"fft_fftshift", "fft_ifftshift", "fill_diagonal", "inverse", "isclose", "isfinite", "kl_div",
	"l1_loss", "linalg_cholesky", "logsumexp", "mv", "one_hot", "repeat_interleave", "slogdet",
	"soft_margin_loss", "soft_margin_loss_backward", "stack", "stft",
	"affine_grid_generator_backward", "nanmedian", "repeat",
	// Their parts would give the result other strides.
	"abs", "complex", "logical_and", "logical_not", "logical_or", "logical_xor", "nan_to_num", "polar",
}

// Forms of these have rules that their parts would miss. In other calls the parts stay apart, so that
// what they save for the backward pass is charged to the card.
var wholeIfSuspect = []string{
	"adaptive_avg_pool3d", "add", "embedding", "matmul", "multilabel_margin_loss", "nanmean", "ones", "pow", "remainder",
}

// These need no arithmetic in their dtype. A copy that casts has a rule of its own.
var computeNothing = []string{"_fused_sdp_choice", "_local_scalar_dense", "_to_copy", "contiguous", "copy", "empty", "is_pinned"}

var indexingPrefixes = []string{
	"index", "_index_put", "_unsafe_index", "scatter", "gather", "take", "put", "embedding",
	"_embedding_bag", "masked_", "fill_diagonal",
}
