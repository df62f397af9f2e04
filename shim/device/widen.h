// Runs a CPU kernel by way of a wider type.
#pragma once

#include "device/plan.h"

namespace npu {

// The arguments' one type, if the plan widens it. With mixed types there is
// none, and the kernel is left to refuse them.
std::optional<at::ScalarType> narrow_type(const Plan& plan, c10::ArrayRef<c10::IValue> arguments);

// Takes CPU arguments from the stack and leaves CPU results. The wide
// copies are host memory, because a card would not need them.
void call_widened(const c10::OperatorHandle& op, const Plan& plan, at::ScalarType narrow,
                  torch::jit::Stack& stack);

}  // namespace npu
