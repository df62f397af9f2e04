// Memory from Go's pools.
#pragma once

#include <c10/core/Allocator.h>
#include <c10/core/Stream.h>

#include "abi/device.h"

namespace npu {

c10::DataPtr allocate_on_card(c10::DeviceIndex device, size_t bytes);
// It is labelled as the device's, and the device is not charged for it.
c10::DataPtr allocate_scratch(c10::DeviceIndex device, size_t bytes);
c10::DataPtr allocate_pinned(size_t bytes);

// The deleter of all three.
void release_to_go(void* memory);

// The pool that the memory was allocated from. An alias of such memory has none.
npu_owner pool_of(const c10::DataPtr& memory) noexcept;

void record_stream(const c10::DataPtr& memory, c10::Stream stream);

}  // namespace npu
