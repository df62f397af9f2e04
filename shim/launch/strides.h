// A card's results are mostly contiguous, where CUDA's follow the strides of an input. That decides
// whether a later `view` works, so strict mode gives the card's. npucore/ops says for which ops.
#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/stack.h>

namespace npu {

// For the end of a kernel, with its results on top of the stack.
void make_results_contiguous(const c10::FunctionSchema& schema, torch::jit::Stack& stack);

}  // namespace npu
