#include "kernels/widen.h"

#include "launch/values.h"
#include "runtime/allocators.h"

namespace npu {

namespace {

using Widens = Widening::Widens;

constexpr std::string_view kOpsWideningHalves[] = {
    // Matrix units accumulate in float32, and most CPUs are tens of times
    // slower at these in 16 bits than in 32.
    "aten::mm",
    "aten::addmm",
    "aten::addmm_",
    "aten::_addmm_activation",
    "aten::bmm",
    "aten::baddbmm",
    "aten::baddbmm_",
    "aten::addbmm",
    "aten::addbmm_",
    "aten::_convolution",
    "aten::convolution",
    "aten::convolution_backward",
    "aten::_scaled_dot_product_flash_attention_for_cpu",
    "aten::_scaled_dot_product_flash_attention_for_cpu_backward",
    // Cards take 16 bits here, and the CPU's kernels do not.
    "aten::avg_pool3d",
    "aten::avg_pool3d_backward",
    "aten::_cdist_forward",
    "aten::_cdist_backward",
    "aten::_pdist_forward",
    "aten::_pdist_backward",
    "aten::multi_margin_loss",
    "aten::multi_margin_loss_backward",
    "aten::multilabel_margin_loss_forward",
    "aten::multilabel_margin_loss_backward",
    "aten::rrelu_with_noise",
    "aten::rrelu_with_noise_",
    "aten::_upsample_bicubic2d_aa",
    "aten::_upsample_bicubic2d_aa_backward",
    "aten::_upsample_bilinear2d_aa",
    "aten::_upsample_bilinear2d_aa_backward",
};

// Likewise for integers. Mixtures of experts count their tokens so on any device but the CPU.
constexpr std::string_view kOpsWideningIntegers[] = {"aten::histc"};

// Attention's statistics are float32 whatever its inputs are, and its mask may be.
bool has_its_own_type(const c10::Argument& argument) {
  return argument.name() == "logsumexp" || argument.name() == "attn_mask";
}

bool is_widened(Widens widens, at::ScalarType type) {
  return widens == Widens::kHalves ? type == at::kHalf || type == at::kBFloat16
                                   : c10::isIntegralType(type, /*includeBool=*/false);
}

bool holds_class_indices(const c10::Argument& argument) { return argument.name() == "target"; }

// The arguments' one type, if it is widened. With mixed types there is none, and the kernel is left
// to refuse them.
std::optional<at::ScalarType> narrow_type(const Plan& plan, Widens widens,
                                          c10::ArrayRef<c10::IValue> arguments) {
  std::optional<at::ScalarType> narrow;
  for (size_t i = 0; i < arguments.size(); i++) {
    const c10::IValue& argument = arguments[i];
    const c10::Argument& declared = plan.schema.arguments()[i];
    if (argument.isTensor() && argument.toTensor().defined() && !has_its_own_type(declared) &&
        !holds_class_indices(declared)) {
      const at::ScalarType type = argument.toTensor().scalar_type();
      if (!is_widened(widens, type) || type != narrow.value_or(type)) {
        return std::nullopt;
      }
      narrow = type;
    }
  }
  return narrow;
}

// The wide copies are host memory, because a card would not need them.
void call_widened(const c10::OperatorHandle& op, const Plan& plan, Widens widens,
                  at::ScalarType narrow, torch::jit::Stack& stack) {
  struct Written {
    at::Tensor given, wide;
  };
  c10::SmallVector<Written, 2> written;
  const size_t first = stack.size() - plan.roles.size();
  const at::ScalarType wide_type = c10::isFloatingType(narrow) ? at::kFloat : at::kDouble;
  {
    const SteerCpuAllocations steer(SteerCpuAllocations::kToHost);
    for (size_t i = 0; i < plan.roles.size(); i++) {
      replace_tensors(stack[first + i], [&](const at::Tensor& given) {
        at::Tensor wide = is_widened(widens, given.scalar_type()) ? given.to(wide_type) : given;
        if (plan.roles[i] == Plan::Role::kWritten) {
          written.push_back({given, wide});
        }
        return wide;
      });
    }
    op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
  }
  for (const auto& [given, wide] : written) {
    if (given.sizes() != wide.sizes()) {
      given.resize_(wide.sizes());
    }
    given.copy_(wide);
  }
  for (size_t i = first; i < stack.size(); i++) {
    replace_tensors(stack[i], [&](const at::Tensor& result) {
      for (const Written& argument : written) {
        if (result.is_same(argument.wide)) {
          return argument.given;
        }
      }
      const bool stays_wide = has_its_own_type(plan.schema.returns()[i - first]);
      return result.to(stays_wide ? wide_type : narrow, /*non_blocking=*/false, /*copy=*/true);
    });
  }
}

}  // namespace

Widening::Widening(const c10::FunctionSchema& schema) {
  const auto has_op = [&](const auto& names) {
    return std::count(std::begin(names), std::end(names), schema.name()) != 0;
  };
  if (has_op(kOpsWideningHalves)) {
    widens_ = Widens::kHalves;
  } else if (has_op(kOpsWideningIntegers)) {
    widens_ = Widens::kIntegers;
  }
}

bool Widening::call(const c10::OperatorHandle& op, const Plan& plan,
                    torch::jit::Stack& stack) const {
  if (widens_ == Widens::kNothing) {
    return false;
  }
  const auto narrow = narrow_type(plan, widens_, torch::jit::last(stack, plan.roles.size()));
  if (narrow) {
    call_widened(op, plan, widens_, *narrow, stack);
  }
  return narrow.has_value();
}

}  // namespace npu
