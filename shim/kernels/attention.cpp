// scaled_dot_product_attention takes the path that Go names, and allocates what the vendor's does.
#include "kernels/attention.h"

#include "common/compat.h"

#if NPU_TORCH_2_0
void npu::register_attention() {}
#else
#include <ATen/Context.h>
#include <ATen/SDPBackend.h>
#include <ATen/native/transformers/attention.h>
#include <ATen/ops/_fused_sdp_choice_native.h>
#include <ATen/ops/_scaled_dot_product_attention_math.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/logical_not.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/scaled_dot_product_attention_compositeimplicitautograd_dispatch.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>

#include <cmath>

#include "kernels/attention_judgement.h"
#include "kernels/fused_attention.h"
#include "kernels/libraries.h"
#include "launch/values.h"
#include "runtime/inside_kernel.h"

namespace npu {
namespace {

// For the calls that are left to PyTorch, which would otherwise always keep the scores.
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

class AttentionCall {
 public:
  const at::Tensor &query, &key, &value;
  const std::optional<at::Tensor>& mask;
  const double dropout;
  const bool is_causal;
  const std::optional<double> scale;
  const bool enable_gqa;

  at::Tensor run() const {
    const bool is_odd = any_tensor([&](const at::Tensor& t) {
      return !is_npu(t) || t.device() != query.device() || !is_dense(*t.unsafeGetTensorImpl());
    });
    // Tracing comes here too, with fake tensors, and must not start the device.
    if (is_odd || !is_started() || is_in_bad_fork() || InsideKernel::is_open()) {
      return as_pytorch_would();
    }
    AttentionJudgement judgement(query, key, value, has_mask() ? *mask : at::Tensor(), options());
    judgement.before_op();
    at::Tensor result = any_tensor(is_wrapper) ? on_wrappers(judgement.path) : on_card(judgement);
    judgement.after_op();
    return result;
  }

 private:
  static constexpr int64_t kCausalMaskSide = 2048;

  bool has_mask() const { return mask.has_value() && mask->defined(); }

  template <typename Test>
  bool any_tensor(Test&& test) const {
    return test(query) || test(key) || test(value) || (has_mask() && test(*mask));
  }

  npu_attention_call options() const {
    const at::Context& context = at::globalContext();
    npu_attention_call call{};
    call.dropout = dropout;
    call.is_causal = is_causal;
    call.only_math = context.userEnabledMathSDP() && !context.userEnabledFlashSDP();
    call.has_tangents = any_tensor([](const at::Tensor& t) { return t._fw_grad(0).defined(); });
    return call;
  }

  at::Tensor on_card(const AttentionJudgement& judgement) const {
    if (judgement.path == NPU_ATTENTION_NO_PATH) {
      return as_pytorch_would();
    }
    if (judgement.path == NPU_ATTENTION_PLAIN) {
      return plain();
    }
    // A card's result is contiguous and a GPU's follows the query, which decides whether a view
    // works.
    const bool is_contiguous = judgement.strict || value.size(3) != query.size(3);
    return fused(vendors_mask(judgement.path == NPU_ATTENTION_FUSED_EXPANDING_MASK), is_contiguous);
  }

  // PyTorch's flash kernel is kept where it will do, since compilers, exporters, torch.func and
  // subclasses know it, and so is the plain path that an export asks for. DTensor cannot follow the
  // plain path.
  at::Tensor on_wrappers(uint8_t path) const {
    using c10::DispatchKey;
    const bool is_transformed = any_tensor([](const at::Tensor& t) {
      return t.key_set().has_any(
          c10::DispatchKeySet({DispatchKey::FuncTorchGradWrapper, DispatchKey::FuncTorchBatched,
                               DispatchKey::Batched}));
    });
    const bool is_traced =
        c10::impl::TorchDispatchModeTLS::get_mode(c10::impl::TorchDispatchModeKey::FAKE)
            .has_value();
    if (path == NPU_ATTENTION_PLAIN) {
      return is_traced || is_transformed ? plain() : as_pytorch_would();
    }
    if (path == NPU_ATTENTION_NO_PATH || is_transformed || options().only_math || flash_will_do()) {
      return as_pytorch_would();
    }
    return fused(has_mask() ? mask->logical_not() : at::Tensor(), /*is_contiguous=*/true);
  }

  bool flash_will_do() const {
    return choose_attention(query, key, value, mask, dropout, is_causal, scale, enable_gqa) !=
           static_cast<int64_t>(at::SDPBackend::math);
  }

  at::Tensor as_pytorch_would() const {
    return at::compositeimplicitautograd::scaled_dot_product_attention(
        query, key, value, mask, dropout, is_causal, scale, enable_gqa);
  }

  at::Tensor plain() const {
    std::optional<at::Tensor> bias = mask;
    if (has_mask() && mask->scalar_type() == at::kBool) {
      bias = at::zeros_like(*mask, query.dtype()).masked_fill_(mask->logical_not(), -INFINITY);
    }
    return std::get<0>(at::_scaled_dot_product_attention_math(
        query, key, value, bias, dropout, is_causal, std::nullopt, scale, enable_gqa));
  }

  // It takes the memory of the mask that the vendor makes, but only what the kernel reads is
  // written.
  at::Tensor vendors_mask(bool is_expanded) const {
    const at::TensorOptions bools = query.options().dtype(at::kBool);
    if (is_causal) {
      const at::Tensor ones = at::empty({kCausalMaskSide, kCausalMaskSide}, bools);
      return at::empty(ones.sizes(), bools);
    }
    if (!is_expanded) {
      return has_mask() ? mask->logical_not() : at::Tensor();
    }
    const int64_t scores = query.numel() / query.size(3) * key.size(2);
    at::Tensor hidden = at::empty({scores}, bools).narrow(0, 0, mask->numel()).view(mask->sizes());
    return at::logical_not_out(hidden, *mask);
  }

  at::Tensor fused(const at::Tensor& hidden, bool is_contiguous) const {
    const at::Tensor seed =
        dropout > 0 ? at::rand({4}, at::device(query.device()).dtype(at::kFloat)) : at::Tensor();
    const double factor =
        scale ? *scale : 1 / std::sqrt(query.sym_size(3).guard_int(__FILE__, __LINE__));
    return fused_attention({query, key, value, hidden, seed, dropout, is_causal, factor},
                           is_contiguous);
  }
};

at::Tensor attention_as_on_card(const at::Tensor& query, const at::Tensor& key,
                                const at::Tensor& value, const std::optional<at::Tensor>& mask,
                                double dropout, bool is_causal, std::optional<double> scale,
                                bool enable_gqa) {
  return AttentionCall{query, key, value, mask, dropout, is_causal, scale, enable_gqa}.run();
}

}  // namespace

void register_attention() {
  register_fused_attention();
  // It has no derivative of its own, and so comes apart above autograd.
  for (const auto key : {c10::DispatchKey::PrivateUse1, c10::DispatchKey::AutogradPrivateUse1}) {
    library("aten", key).impl("scaled_dot_product_attention", TORCH_FN(attention_as_on_card));
  }
}

}  // namespace npu

namespace at::native {
REGISTER_PRIVATEUSE1_DISPATCH(_fused_sdp_choice_stub, &npu::choose_attention);
}
#endif
