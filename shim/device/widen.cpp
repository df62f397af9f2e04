#include "device/widen.h"

#include "device/allocators.h"
#include "device/values.h"

namespace npu {

namespace {

// Attention's statistics are float32 whatever its inputs are, and its mask may be.
bool has_its_own_type(const c10::Argument& argument) {
  return argument.name() == "logsumexp" || argument.name() == "attn_mask";
}

bool is_widened(Plan::Widens widens, at::ScalarType type) {
  return widens == Plan::Widens::kHalves ? type == at::kHalf || type == at::kBFloat16
                                         : c10::isIntegralType(type, /*includeBool=*/false);
}

bool holds_class_indices(const c10::Argument& argument) { return argument.name() == "target"; }

}  // namespace

std::optional<at::ScalarType> narrow_type(const Plan& plan, c10::ArrayRef<c10::IValue> arguments) {
  std::optional<at::ScalarType> narrow;
  for (size_t i = 0; i < arguments.size(); i++) {
    const c10::IValue& argument = arguments[i];
    const c10::Argument& declared = plan.schema.arguments()[i];
    if (argument.isTensor() && argument.toTensor().defined() && !has_its_own_type(declared) &&
        !holds_class_indices(declared)) {
      const at::ScalarType type = argument.toTensor().scalar_type();
      if (!is_widened(plan.widens, type) || type != narrow.value_or(type)) {
        return std::nullopt;
      }
      narrow = type;
    }
  }
  return narrow;
}

void call_widened(const c10::OperatorHandle& op, const Plan& plan, at::ScalarType narrow,
                  torch::jit::Stack& stack) {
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
        at::Tensor wide =
            is_widened(plan.widens, given.scalar_type()) ? given.to(wide_type) : given;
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

}  // namespace npu
