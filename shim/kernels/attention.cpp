// Chooses scaled_dot_product_attention's kernel. Left alone, a new device
// always gets the one that keeps the whole matrix of scores.
#include "common/compat.h"

#if !NPU_TORCH_2_0  // which lets no outside device choose
#include <ATen/Context.h>
#include <ATen/SDPBackend.h>
#include <ATen/native/transformers/attention.h>
#include <ATen/ops/_fused_sdp_choice_native.h>

namespace npu {
namespace {

int64_t choose_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                         const std::optional<at::Tensor>& mask, double dropout, bool is_causal,
                         std::optional<double> scale, bool enable_gqa) {
  // A script may rule out the math kernel in favour of ones that only a GPU
  // has. It is still the answer when the CPU's own fused kernel cannot run.
  constexpr auto kMath = static_cast<int64_t>(at::SDPBackend::math);
  if (dropout > 0 || !at::globalContext().userEnabledFlashSDP()) {
    return kMath;
  }
  try {
    return at::native::_fused_sdp_choice_cpp(query, key, value, mask, dropout, is_causal, scale,
                                             enable_gqa);
  } catch (const c10::Error&) {
    return kMath;
  }
}

}  // namespace
}  // namespace npu

namespace at::native {
REGISTER_PRIVATEUSE1_DISPATCH(_fused_sdp_choice_stub, &npu::choose_attention);
}
#endif
