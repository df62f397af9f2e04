package ops

// ownBackward holds the ops to which op-plugin's config/derivatives.yaml gives another backward
// formula than PyTorch's, whose parts therefore never run on a card.
//
// That file also names gather, inverse, linalg_cholesky, matmul and native_dropout. There it calls
// the same kernels as PyTorch does, so their parts are judged.
var ownBackward = []string{
	"_fft_c2r", "_fft_r2c", "binary_cross_entropy_with_logits", "cdist", "kl_div", "l1_loss", "renorm",
	"repeat_interleave", "stft",
}
