package fallback

// corrections holds ops that look like fallbacks, and that a program on a card does not send there.
var corrections = []struct{ stems, reason string }{
	{
		`_batch_norm_with_update batch_norm_backward batch_norm_update_stats _embedding_bag_backward _embedding_bag_dense_backward
		_masked_softmax_backward _weight_norm_interface _weight_norm_interface_backward slow_conv_dilated3d slow_conv_transpose3d
		fake_quantize_per_tensor_affine_cachemask`,
		"They are reached through a choice of kernel, or a backward formula, that a card makes differently.",
	},
	{
		`_assert_async _efficientzerotensor _validate_compressed_sparse_indices _compute_linear_combination conj_physical
		glu_jvp glu_backward_jvp`,
		"PyTorch calls them inside other ops, which the user cannot avoid or a card has whole.",
	},
	{
		`_convert_indices_from_coo_to_csr _convert_indices_from_csr_to_coo _to_sparse_bsc _to_sparse_bsr _to_sparse_csc _to_sparse_csr
		sspaddmm _jagged_to_padded_dense_forward _padded_dense_to_jagged_forward _nested_compute_contiguous_strides_offsets
		_nested_from_padded _nested_tensor_from_mask _nested_tensor_from_mask_left_aligned _nested_view_from_buffer
		_make_per_channel_quantized_tensor _make_per_tensor_quantized_tensor quantize_per_tensor_dynamic`,
		"They make sparse, nested or quantized tensors, whose kernels torch_npu registers elsewhere, if at all.",
	},
	{
		"_philox_key_fold_in _philox_key_split _philox_normal _philox_randint _philox_uniform linalg_matrix_sqrth linalg_polar",
		"They may be newer than any torch that the vendor builds for.",
	},
	{"_fused_adam", "torch.optim may refuse fused=True before it gets here."},
}
