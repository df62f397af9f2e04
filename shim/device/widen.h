// Runs a CPU kernel on 16-bit floats by way of float32.
#pragma once

#include "device/plan.h"

namespace npu {

// The arguments' one floating type, if it has 16 bits. With mixed types there
// is none, and the kernel is left to refuse them.
std::optional<at::ScalarType> narrow_type(const Plan& plan, c10::ArrayRef<c10::IValue> arguments);

// Takes CPU arguments from the stack and leaves CPU results. The float32
// copies are host memory, because a card would not need them.
void call_widened(const c10::OperatorHandle& op, const Plan& plan, at::ScalarType narrow,
                  torch::jit::Stack& stack);

}  // namespace npu
