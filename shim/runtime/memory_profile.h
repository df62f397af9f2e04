// What a profiler that watches memory gets to see.
#pragma once

#include <c10/core/Device.h>

namespace npu {

// A block that was made before the profiler began to watch is not reported when it goes.
void note_allocation(void* memory, size_t bytes, c10::DeviceIndex device);
void note_release(void* memory);

}  // namespace npu
