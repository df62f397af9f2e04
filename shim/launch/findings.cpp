#include "launch/findings.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

namespace npu {

// torch_npu_go/_builtin/bridge/findings.py implements this. As an op, it lets torch take
// the GIL and carry a Python exception back to the caller, across threads too.
// The result is the text of an error, or empty.
TORCH_LIBRARY_FRAGMENT(_torch_npu_go, m) {
  m.def("report(str kind, str op, str detail, int scalar_type) -> str");
}

void report_limit(const std::string& kind, const std::string& op, const std::string& detail,
                  c10::ScalarType dtype) {
  static const c10::OperatorHandle report =
      c10::Dispatcher::singleton().findSchemaOrThrow("_torch_npu_go::report", "");
  torch::jit::Stack stack{kind, op, detail, static_cast<int64_t>(dtype)};
  // Straight to the kernel, unseen by the user's dispatch modes and profiler.
  report.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
  const std::string& error = stack.back().toStringRef();
  TORCH_CHECK(error.empty(), error);
}

void report_finding(const std::string& kind, const std::string& message) {
  report_limit(kind, "", message);
}

}  // namespace npu
