package ops

// cpuFallbacks holds the stems of ops that have a CUDA kernel, do not decompose,
// and are in neither op-plugin's op_plugin_functions.yaml nor the kernel list of
// the torch-npu 2.14 wheel. torch_npu/csrc/aten/VariableFallbackKernel.cpp copies
// their tensors to the CPU and back. Ops that are reached only through a choice
// of kernel that a card makes differently are left out.
var cpuFallbacks = []string{
	"_cholesky_solve_helper", "_dirichlet_grad", "_fused_adagrad", "_int_mm", "_linalg_det",
	"_linalg_eigh", "_linalg_eigvals", "_linalg_slogdet", "_linalg_solve_ex", "_logcumsumexp",
	"_pdist_backward", "_sample_dirichlet", "_segment_reduce_backward", "_standard_gamma",
	"_standard_gamma_grad", "_transformer_encoder_layer_fwd", "_weight_int8pack_mm", "binomial",
	"cauchy", "cholesky_inverse", "copysign", "digamma", "fmax", "fmin", "fractional_max_pool2d",
	"fractional_max_pool2d_backward", "fractional_max_pool3d", "fractional_max_pool3d_backward",
	"frexp", "geometric", "geqrf", "heaviside", "huber_loss", "huber_loss_backward", "hypot", "i0",
	"igamma", "igammac", "index_reduce", "lcm", "lgamma", "linalg_cholesky_ex", "linalg_eig",
	"linalg_eigvals", "linalg_householder_product", "linalg_inv_ex", "linalg_ldl_factor_ex",
	"linalg_ldl_solve", "linalg_lstsq", "linalg_lu", "linalg_lu_factor_ex", "linalg_lu_solve",
	"linalg_matrix_exp", "log_normal", "lu_unpack", "mode", "multi_margin_loss",
	"multi_margin_loss_backward", "multilabel_margin_loss_backward", "nextafter", "nonzero_static",
	"ormqr", "poisson", "polygamma", "segment_reduce", "special_airy_ai", "special_bessel_j0",
	"special_bessel_j1", "special_bessel_y0", "special_bessel_y1", "special_chebyshev_polynomial_t",
	"special_chebyshev_polynomial_u", "special_chebyshev_polynomial_v",
	"special_chebyshev_polynomial_w", "special_entr", "special_erfcx", "special_hermite_polynomial_h",
	"special_hermite_polynomial_he", "special_i0e", "special_i1", "special_i1e",
	"special_laguerre_polynomial_l", "special_legendre_polynomial_p", "special_log_ndtr",
	"special_modified_bessel_i0", "special_modified_bessel_i1", "special_modified_bessel_k0",
	"special_modified_bessel_k1", "special_ndtri", "special_scaled_modified_bessel_k0",
	"special_scaled_modified_bessel_k1", "special_shifted_chebyshev_polynomial_t",
	"special_shifted_chebyshev_polynomial_u", "special_shifted_chebyshev_polynomial_v",
	"special_shifted_chebyshev_polynomial_w", "special_spherical_bessel_j0", "special_xlog1py",
	"special_zeta", "unique_dim_consecutive",
}
