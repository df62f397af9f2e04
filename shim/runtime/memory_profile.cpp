#include "runtime/memory_profile.h"

#include <c10/core/Allocator.h>

#include <atomic>
#include <mutex>
#include <unordered_map>

#include "runtime/runtime.h"

namespace npu {
namespace {

struct ProfiledBlock {
  int64_t bytes;
  c10::DeviceIndex device;
};

std::mutex profiled_lock;
// Never destroyed: tensors outlive static destructors.
auto& profiled_blocks = *new std::unordered_map<void*, ProfiledBlock>;
// Spares each release the lock while there are none.
std::atomic<bool> has_profiled_blocks{false};

void report_to_profiler(void* memory, int64_t change, c10::DeviceIndex device) {
  npu_memory_stats stats{};
  std::free(api().memory_stats(device, &stats));
  c10::reportMemoryUsageToProfiler(memory, change, stats.allocated_bytes[0].current,
                                   stats.reserved_bytes[0].current, {kDeviceType, device});
}

}  // namespace

void note_allocation(void* memory, size_t bytes, c10::DeviceIndex device) {
  if (c10::memoryProfilingEnabled()) {
    const std::lock_guard hold(profiled_lock);
    profiled_blocks[memory] = {static_cast<int64_t>(bytes), device};
    has_profiled_blocks = true;
    report_to_profiler(memory, static_cast<int64_t>(bytes), device);
  }
}

void note_release(void* memory) {
  if (!has_profiled_blocks || is_in_bad_fork()) {
    return;
  }
  const std::lock_guard hold(profiled_lock);
  const auto block = profiled_blocks.extract(memory);
  has_profiled_blocks = !profiled_blocks.empty();
  if (block && c10::memoryProfilingEnabled()) {
    report_to_profiler(memory, -block.mapped().bytes, block.mapped().device);
  }
}

}  // namespace npu
