// Kernels that PyTorch does not bring: the user's own CPU kernels, and ours in Python.
#pragma once

namespace npu {

// Lets any op that has a CPU kernel run on the npu.
void register_cpu_fallback();

}  // namespace npu
