#include "runtime/findings.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include "runtime/runtime.h"

namespace npu {

// torch_npu_go/_builtin/bridge/findings.py implements this. As an op, it lets torch take
// the GIL and carry a Python exception back to the caller, across threads too.
// The result is the text of an error, or empty.
TORCH_LIBRARY_FRAGMENT(_torch_npu_go, m) { m.def("report(int findings) -> str"); }

void Findings::tell_user() const {
  static const c10::OperatorHandle report =
      c10::Dispatcher::singleton().findSchemaOrThrow("_torch_npu_go::report", "");
  torch::jit::Stack stack{static_cast<int64_t>(found_)};
  // Straight to the kernel, unseen by the user's dispatch modes and profiler.
  report.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
  const std::string& error = stack.back().toStringRef();
  TORCH_CHECK(error.empty(), error);
}

void Findings::forget() const noexcept {
  release_quietly([&](const npu_device_api& go) { return go.forget_findings(found_); });
}

}  // namespace npu
