// Runs a call that a card takes and the CPU's kernel does not: see npucore/ops.Conversion.
#pragma once

#include "launch/launch.h"

namespace npu {

// In place of body.run, inside the kernel's scope.
void run_converted(const npu_conversion& conversion, const Body& body,
                   const c10::OperatorHandle& op, const Plan& plan, c10::Device device,
                   torch::jit::Stack& stack);

}  // namespace npu
