// The autograd engine's thread for a device tidies up after backward() has
// returned, and needs the GIL for it. If Python has begun to shut down by then,
// the thread is killed inside a destructor and the process aborts.
#pragma once

#include <c10/core/Device.h>

namespace npu {

bool is_in_backward();

// Remembers the device if this thread is running a backward pass.
void note_backward_on(c10::DeviceIndex device);

}  // namespace npu
