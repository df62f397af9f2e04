// Memory from Go's pools.
#pragma once

#include <c10/core/Allocator.h>
#include <c10/core/Stream.h>

#include "runtime/held_memory.h"

namespace npu {

c10::DataPtr allocate_on_card(c10::DeviceIndex device, size_t bytes);
// It is labelled as the device's, and the device is not charged for it.
c10::DataPtr allocate_scratch(c10::DeviceIndex device, size_t bytes);
c10::DataPtr allocate_pinned(size_t bytes);

void record_stream(const c10::DataPtr& memory, c10::Stream stream);

}  // namespace npu
