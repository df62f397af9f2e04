// The ops that PyTorch composes of others, which it calls on the npu tensors themselves.
#pragma once

#include <memory>

#include "launch/launch.h"

namespace npu {

// Runs what the op has for that key, on its device.
std::unique_ptr<Body> in_parts(c10::DispatchKey key);

// For an op that has no npu kernel yet, and is one kernel on a card.
void register_whole_op(const c10::OperatorHandle& op);

// `to` and `contiguous` have rules of their own, and their parts are the kernels.
void register_conversions();

// Lets some composites pass on the mark of launch/downcasts.h. It comes after the whole ops.
void register_dtype_lenders();

}  // namespace npu
