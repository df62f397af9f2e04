package ops

import "strings"

// Autocast says what becomes of an op's floating-point arguments under autocast.
type Autocast uint8

// The policies.
const (
	Uncast        Autocast = iota
	LowPrecision           // cast to the autocast type
	Float32                // cast to float32
	Float32Result          // dtype=float32, unless the caller gave a dtype
	Widest                 // cast to the widest among them
	Refused                // an error
)

// By single overloads, as in torch_npu's AutoCastOps.cpp.
var autocastPolicies = byName(map[Autocast]string{
	LowPrecision: `
		_convolution _convolution.deprecated convolution conv1d conv2d conv3d conv_tbc
		conv_transpose1d conv_transpose2d.input conv_transpose3d.input
		cudnn_convolution cudnn_convolution_transpose prelu
		addmm addmv addr matmul einsum mm mv linear addbmm baddbmm bmm chain_matmul linalg_multi_dot
		_thnn_fused_lstm_cell _thnn_fused_gru_cell lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell
		scaled_dot_product_attention _scaled_dot_product_flash_attention`,
	Float32: `
		acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan
		pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar softplus
		layer_norm native_layer_norm group_norm frobenius_norm.dim nuclear_norm nuclear_norm.dim
		cosine_similarity poisson_nll_loss cosine_embedding_loss nll_loss nll_loss2d
		hinge_embedding_loss kl_div l1_loss smooth_l1_loss huber_loss mse_loss margin_ranking_loss
		multilabel_margin_loss soft_margin_loss triplet_margin_loss multi_margin_loss
		binary_cross_entropy_with_logits dist pdist cdist renorm logsumexp`,
	Float32Result: `
		prod prod.dim_int softmax.int log_softmax.int cumprod cumsum sum sum.dim_IntList
		linalg_vector_norm linalg_matrix_norm linalg_matrix_norm.str_ord`,
	Widest: `
		addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put tensordot scatter_add`,
	Refused: `binary_cross_entropy`,
})

func byName(lists map[Autocast]string) map[string]Autocast {
	policies := map[string]Autocast{}
	for policy, names := range lists {
		for name := range strings.FieldsSeq(names) {
			policies[name] = policy
		}
	}
	return policies
}
