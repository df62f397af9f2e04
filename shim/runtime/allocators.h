// Go's memory pools as c10 allocators.
#pragma once

#include <c10/core/Allocator.h>
#include <c10/core/Storage.h>

namespace npu {

// Allocates on the current device.
c10::Allocator* device_allocator();
c10::Allocator* pinned_allocator();

void resize_storage(const c10::Storage& storage, size_t bytes);

// While one is alive, this thread's CPU allocations are its kernel's (inside_kernel.h),
// so that what a CPU kernel returns can become an npu tensor with no copy.
class SteerCpuAllocations {
 public:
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
