// Go's memory pools as c10 allocators.
#pragma once

#include <c10/core/Allocator.h>
#include <c10/core/Storage.h>
#include <c10/core/Stream.h>

namespace npu {

// Allocates on the current device.
c10::Allocator* device_allocator();
c10::Allocator* pinned_allocator();

c10::DataPtr allocate_on(c10::DeviceIndex device, size_t bytes);
void resize_storage(const c10::Storage& storage, size_t bytes);
void record_stream(const c10::DataPtr& memory, c10::Stream stream);

// While one is alive, this thread's CPU allocations come from a device's pool,
// so that what a CPU kernel returns can become an npu tensor with no copy.
class SteerCpuAllocations {
 public:
  static constexpr c10::DeviceIndex kToHost = -1;

  explicit SteerCpuAllocations(c10::DeviceIndex device);
  ~SteerCpuAllocations();
  SteerCpuAllocations(const SteerCpuAllocations&) = delete;
  SteerCpuAllocations& operator=(const SteerCpuAllocations&) = delete;

 private:
  c10::DeviceIndex outer_;
};

// Whether memory was allocated under steering, and so can be relabelled npu.
bool was_steered(const c10::DataPtr& memory);

void register_allocators();

}  // namespace npu
