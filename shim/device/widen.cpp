#include "device/widen.h"

#include "device/allocators.h"
#include "device/values.h"

namespace npu {

namespace {

// Attention's statistics are float32 whatever its inputs are, and its mask may be.
bool has_its_own_type(const c10::Argument& argument) {
  return argument.name() == "logsumexp" || argument.name() == "attn_mask";
}

}  // namespace

std::optional<at::ScalarType> narrow_type(const Plan& plan, c10::ArrayRef<c10::IValue> arguments) {
  std::optional<at::ScalarType> narrow;
  for (size_t i = 0; i < arguments.size(); i++) {
    const c10::IValue& argument = arguments[i];
    if (argument.isTensor() && argument.toTensor().defined() &&
        !has_its_own_type(plan.schema.arguments()[i])) {
      const at::ScalarType type = argument.toTensor().scalar_type();
      if ((type != at::kHalf && type != at::kBFloat16) || type != narrow.value_or(type)) {
        return std::nullopt;
      }
      narrow = type;
    }
  }
  return narrow;
}

void call_widened(const c10::OperatorHandle& op, const Plan& plan, at::ScalarType narrow,
                  torch::jit::Stack& stack) {
  const size_t first = stack.size() - plan.roles.size();
  at::Tensor written;  // no widened op writes more than one argument
  {
    const SteerCpuAllocations steer(SteerCpuAllocations::kToHost);
    for (size_t i = 0; i < plan.roles.size(); i++) {
      replace_tensors(stack[first + i], [&](const at::Tensor& tensor) {
        if (plan.roles[i] == Plan::Role::kWritten) {
          written = tensor;
        }
        return tensor.is_floating_point() ? tensor.to(at::kFloat) : tensor;
      });
    }
    op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
  }
  for (size_t i = first; i < stack.size(); i++) {
    replace_tensors(stack[i], [&](const at::Tensor& wide) {
      if (!written.defined()) {
        const bool stays_wide = has_its_own_type(plan.schema.returns()[i - first]);
        return wide.to(stays_wide ? at::kFloat : narrow, /*non_blocking=*/false, /*copy=*/true);
      }
      if (written.sizes() != wide.sizes()) {
        written.resize_(wide.sizes());
      }
      return written.copy_(wide);
    });
  }
}

}  // namespace npu
