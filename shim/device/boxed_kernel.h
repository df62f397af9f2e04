// The one kernel behind nearly every npu op: PyTorch's CPU kernel, run on twins.
#pragma once

#include "device/plan.h"

namespace npu {

void run_on_twins(const c10::OperatorHandle& op, const Plan& plan, c10::DispatchKey cpu_key,
                  torch::jit::Stack& stack);

}  // namespace npu
