// Runs a CPU kernel by way of a wider type.
#pragma once

#include "kernels/widened_ops.h"
#include "launch/plan.h"

namespace npu {

// Takes CPU arguments from the stack and leaves CPU results. Returns false, and
// does nothing, if the kernel is to have these arguments as they are.
bool call_widened(const WidenedOp& widened, const c10::OperatorHandle& op, const Plan& plan,
                  torch::jit::Stack& stack);

}  // namespace npu
