#pragma once

namespace npu {

// Puts Ascend's limits in front of the ops that PyTorch composes of others and a
// card does not. Call it after register_kernels, whose kernels judge for themselves.
void register_whole_ops();

}  // namespace npu
