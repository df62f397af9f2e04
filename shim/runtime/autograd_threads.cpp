#include "runtime/autograd_threads.h"

#include <ATen/ops/empty.h>

#include <atomic>
#include <chrono>
#include <future>
#include <thread>

#include "runtime/runtime.h"

// From torch/csrc/autograd/graph_task.h, which is slow to compile.
namespace torch::autograd {
TORCH_API int get_current_graph_task_id();
}

namespace npu {
namespace {

std::atomic<uint64_t> devices_with_backward{0};
static_assert(NPU_MAX_DEVICES <= 64);

// Each device's thread takes one task at a time, so when it has run a pass of
// ours, which holds nothing of Python's, it is done with all earlier ones.
void run_empty_backward_passes(uint64_t devices) {
  for (c10::DeviceIndex index = 0; index < NPU_MAX_DEVICES; index++) {
    if (devices >> index & 1) {
      const at::Tensor leaf = at::empty({0}, c10::Device(kDeviceType, index));
      leaf.requires_grad_().backward(leaf.detach());
    }
  }
}

}  // namespace

bool is_in_backward() { return torch::autograd::get_current_graph_task_id() != -1; }

void note_backward_on(c10::DeviceIndex device) {
  if (is_in_backward()) {
    devices_with_backward.fetch_or(uint64_t{1} << device, std::memory_order_relaxed);
  }
}

// Call it at exit, without the GIL.
NPU_EXPORT void npu_shim_await_autograd_threads() {
  if (devices_with_backward == 0 || is_in_bad_fork()) {
    return;
  }
  std::free(contain([] {
    // A new thread has no modes or hooks set, and can be left behind if a
    // daemon thread's backward pass never ends.
    std::packaged_task<void(uint64_t)> passes(run_empty_backward_passes);
    const std::future<void> done = passes.get_future();
    std::thread(std::move(passes), devices_with_backward.load()).detach();
    done.wait_for(std::chrono::seconds(2));
  }));
}

}  // namespace npu
