// What the device does for itself on torch 2.0. Defined only there.
#pragma once

namespace npu {

// Runs torch.npu's start-up, with its queued seeds, as later versions do before
// they make a tensor.
void start_from_python();

}  // namespace npu
