// Runs a call that a card takes and the CPU's kernel does not: see npucore/ops.Conversion.
#pragma once

#include <c10/util/FunctionRef.h>

#include "launch/plan.h"

namespace npu {

// Inside the kernel's scope. `run` is the body, which replaces the stack's arguments with results.
void run_converted(const npu_conversion& conversion, const Plan& plan, torch::jit::Stack& stack,
                   c10::function_ref<void()> run);

}  // namespace npu
