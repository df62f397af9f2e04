#include "device/observers.h"

#include <atomic>

#include "device/runtime.h"

namespace npu {
namespace {

enum SyncDebugMode { kSyncAllowed, kSyncWarns, kSyncThrows };

std::atomic<int> sync_debug_mode{kSyncAllowed};

// The host needs the data to know the shape of their results.
constexpr std::string_view kOpsShapedByData[] = {
    "aten::nonzero",  "aten::masked_select", "aten::bincount",           "aten::_unique",
    "aten::_unique2", "aten::unique_dim",    "aten::unique_consecutive",
};

}  // namespace

KernelMark::KernelMark(std::string_view op, c10::DeviceIndex device) {
  if (range_.isActive()) {
    range_.before(c10::str(op, " [npu:", int{device}, "]"));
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
