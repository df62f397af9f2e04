// The few ops that have a kernel of their own: those that make npu tensors,
// cross between devices, or are views too frequent and too small to be boxed.
#pragma once

#include <torch/library.h>

namespace npu {

void register_native_ops(torch::Library& dense);

// Lets `tensor.data = other` and Module.to move a tensor between the CPU and
// an npu in place, as they do for CUDA. ATen's own list of devices lacks ours.
bool has_compatible_shallow_copy_type(const at::Tensor& self, const at::Tensor& from);

}  // namespace npu
