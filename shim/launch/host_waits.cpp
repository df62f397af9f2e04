#include "launch/host_waits.h"

#include <atomic>

#include "launch/values.h"
#include "runtime/runtime.h"

namespace npu {
namespace {

enum SyncDebugMode { kSyncAllowed, kSyncWarns, kSyncThrows };

std::atomic<int> sync_debug_mode{kSyncAllowed};

bool holds_mask_or_host_tensor(const c10::IValue& indices) {
  bool found = false;
  for_each_tensor(indices, [&](const at::Tensor& index) {
    found |= index.scalar_type() == at::kBool || index.scalar_type() == at::kByte ||
             (index.is_cpu() && index.dim() > 0);
  });
  return found;
}

}  // namespace

HostWait::HostWait(const Plan& plan, c10::ArrayRef<c10::IValue> arguments)
    : is_doubtful(plan.record->wait_is_doubtful) {
  const auto argument = [&]() -> const c10::IValue& {
    return arguments.at(plan.record->wait_argument);
  };
  switch (plan.record->waits) {
    case NPU_WAITS_ALWAYS:
      behind = true;
      break;
    case NPU_WAITS_UNLESS_SIZED:
      ahead = argument().isNone() || (argument().isInt() && argument().toInt() < 0);
      break;
    case NPU_WAITS_FOR_MASKS:
      ahead = holds_mask_or_host_tensor(argument());
      break;
    case NPU_WAITS_FOR_HOST_COPIES:
      is_doubtful = argument().toBool();
      behind = copy.emplace(arguments).makes_host_wait();
      break;
  }
}

HostWait::HostWait(const Plan& plan, const Survey& survey, c10::ArrayRef<c10::IValue> arguments)
    : HostWait(plan, arguments) {
  ahead |= plan.record->waits == NPU_WAITS_FOR_HOST_TENSORS && survey.has_host_tensor;
  // Nobody knows which sparse ops wait, and we do not follow their parts.
  if (survey.has_other_layout && !ahead && !behind) {
    behind = is_doubtful = true;
  }
}

void HostWait::show_to_user() const {
  const int mode = (ahead || behind) && !is_doubtful ? sync_debug_mode.load() : kSyncAllowed;
  TORCH_CHECK(mode != kSyncThrows, "called a synchronizing NPU operation");
  if (mode == kSyncWarns) {
    TORCH_WARN("called a synchronizing NPU operation");
  }
}

NPU_EXPORT npu_error* npu_shim_set_sync_debug_mode(int64_t mode) {
  sync_debug_mode = static_cast<int>(mode);
  return nullptr;
}

}  // namespace npu
