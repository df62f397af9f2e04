namespace op_api {
using npu_preparation = at_npu::native::OpPreparation;

static at::Tensor launch(const at::Tensor& input) {
  at::Tensor result = npu_preparation::apply_tensor_without_format(input.sizes(), input.options());
  EXEC_NPU_CMD(aclnnWobble, input, result);
  return result;
}

at::Tensor casts_first(const at::Tensor& self) {
  DO_COMPATIBILITY(aclnnWobble, acl_op::casts_first(self));
  return launch(self.scalar_type() == at::kLong ? self.to(at::kFloat) : self);
}

at::Tensor doubles_on_host(const at::Tensor& self) {
  if (self.scalar_type() == at::ScalarType::Double) {
    return at::doubles_on_host(self.cpu()).to(self.device());
  }
  return launch(self);
}

at::Tensor spares_scalars(const at::Tensor& self) {
  if (self.dim() == 0) return self;
  return launch(self);
}

at::Tensor by_mode(const at::Tensor& self, int64_t mode) {
  if (mode == 3) return acl_op::by_mode(self, mode);
  return launch(self);
}

#if VERSION_BETWEEN(V2R1, V2R2)
at::Tensor by_mode(const at::Tensor& self, at::IntArrayRef dims) { return self; }
#else
at::Tensor by_mode(const at::Tensor& self, at::IntArrayRef dims) { return launch(self); }
#endif

at::Tensor checks_itself(const at::Tensor& self) {
  TORCH_CHECK(self.scalar_type() != at::kDouble && self.scalar_type() != at::kHalf, "no");
  return launch(self);
}

at::Tensor& make_out(at::IntArrayRef size, at::Tensor& out) {
  EXEC_NPU_CMD(aclnnWobble, out, out);
  return out;
}

std::vector<at::Tensor> _foreach_shake(at::TensorList self) {
  if (!at::native::can_use_fast_route(self)) return at::native::slow_shake(self);
  EXEC_NPU_CMD(aclnnForeachShake, self, self);
  return {};
}
}  // namespace op_api
