#include "runtime/call_stacks.h"

#include <atomic>
#include <string>

#include "common/compat.h"
#include "runtime/runtime.h"

#if NPU_HAS_TRACEBACKS
#include <torch/csrc/profiler/combined_traceback.h>
#endif

namespace npu {
namespace {

std::atomic<bool> records_call_stacks{false};

// Function, file and line of each frame, innermost first, each ended by a unit separator.
std::string describe_call_stack() {
  std::string text;
#if NPU_HAS_TRACEBACKS
  const auto captured = torch::CapturedTraceback::gather(/*python=*/true, false, false);
  const torch::SymbolizedTracebacks symbols = torch::symbolize({captured.get()});
  for (const uint64_t index : symbols.tracebacks.at(0)) {
    const auto& frame = symbols.all_frames[index];
    text +=
        frame.funcname + '\x1f' + frame.filename + '\x1f' + std::to_string(frame.lineno) + '\x1f';
  }
#endif
  return text;
}

}  // namespace

void attribute_allocation(void* memory) {
  if (C10_UNLIKELY(records_call_stacks.load(std::memory_order_relaxed))) {
    check(api().attribute(memory, describe_call_stack().data()));
  }
}

NPU_EXPORT npu_error* npu_shim_record_call_stacks(int64_t enabled) {
  records_call_stacks = enabled != 0;
  return nullptr;
}

}  // namespace npu
