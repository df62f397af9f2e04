// What the profiler and torch.npu.set_sync_debug_mode get to see of kernels.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>

#include <optional>
#include <string_view>

namespace npu {

// Lasts as long as a kernel, and shows in a profile as "aten::mm [npu:0]".
// _builtin/bridge/kernel_marks.py reads that form.
class KernelMark {
 public:
  KernelMark(std::string_view op, c10::DeviceIndex device);

 private:
  std::optional<at::RecordFunction> range_;
};

// Each tells a profiler that watches memory. A block that was made before it
// began to watch is not reported when it goes.
void note_allocation(void* memory, size_t bytes, c10::DeviceIndex device);
void note_release(void* memory);

// Each warns or throws, as the debug mode says, if on a card the host would wait.
void note_host_wait();
void note_host_wait(const c10::OperatorHandle& op);

}  // namespace npu
