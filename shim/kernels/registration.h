#pragma once

namespace npu {

// Gives the npu a kernel for every op that the CPU has one for.
void register_kernels();

}  // namespace npu
