#include "launch/observers.h"

#include <atomic>
#include <mutex>
#include <unordered_map>

#include "runtime/runtime.h"

namespace npu {
namespace {

enum SyncDebugMode { kSyncAllowed, kSyncWarns, kSyncThrows };

std::atomic<int> sync_debug_mode{kSyncAllowed};

// The host needs the data to know the shape of their results.
constexpr std::string_view kOpsShapedByData[] = {
    "aten::nonzero",  "aten::masked_select", "aten::bincount",           "aten::_unique",
    "aten::_unique2", "aten::unique_dim",    "aten::unique_consecutive",
};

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

KernelMark::KernelMark(std::string_view op, c10::DeviceIndex device) {
  if (auto callbacks = at::getStepCallbacksUnlessEmpty(at::RecordScope::FUNCTION)) {
    range_.emplace(std::move(*callbacks)).before(c10::str(op, " [npu:", int{device}, "]"));
  }
}

void note_host_wait() {
  const int mode = sync_debug_mode;
  TORCH_CHECK(mode != kSyncThrows, "called a synchronizing NPU operation");
  if (mode == kSyncWarns) {
    TORCH_WARN("called a synchronizing NPU operation");
  }
}

void note_host_wait(const c10::OperatorHandle& op) {
  if (sync_debug_mode != kSyncAllowed &&
      (op.hasTag(at::Tag::data_dependent_output) ||
       std::count(std::begin(kOpsShapedByData), std::end(kOpsShapedByData), op.schema().name()))) {
    note_host_wait();
  }
}

NPU_EXPORT npu_error* npu_shim_set_sync_debug_mode(int64_t mode) {
  sync_debug_mode = static_cast<int>(mode);
  return nullptr;
}

}  // namespace npu
