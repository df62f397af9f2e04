// The one kernel behind nearly every npu op: PyTorch's CPU kernel, run on twins.
#pragma once

#include "kernels/widen.h"
#include "launch/plan.h"

namespace npu {

// Where a kernel in Python keeps its body. No tensor has this key, so only a launch gets there.
constexpr c10::DispatchKey kPythonBodyKey = c10::DispatchKey::PrivateUse3;

void run_on_twins(const c10::OperatorHandle& op, const Plan& plan, const Widening& widening,
                  c10::DispatchKey cpu_key, torch::jit::Stack& stack);

}  // namespace npu
