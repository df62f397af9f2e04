#include "launch/strides.h"

#include <utility>

#include "common/core.h"
#include "launch/values.h"

namespace npu {
namespace {

// A compiled graph has chosen its views for the strides that PyTorch traced.
thread_local bool keeps_traced_strides = false;

bool is_strided_result(const at::Tensor& tensor) {
  return is_on_card(tensor) && !tensor.is_contiguous() && !is_wrapper(tensor);
}

}  // namespace

void make_results_contiguous(const c10::FunctionSchema& schema, torch::jit::Stack& stack) {
  const size_t count = schema.returns().size();
  for (size_t i = 0; i < count; i++) {
    c10::IValue& result = torch::jit::peek(stack, i, count);
    bool is_strided = false;
    for_each_tensor(result, [&](const at::Tensor& t) { is_strided |= is_strided_result(t); });
    if (is_strided && schema.returns()[i].alias_info() == nullptr && !keeps_traced_strides) {
      replace_tensors(result, [](at::Tensor t) {
        return is_strided_result(t) ? t.clone(at::MemoryFormat::Contiguous) : t;
      });
    }
  }
}

// For torch_npu_go/_builtin/bridge/shim.py.
NPU_EXPORT int npu_shim_keep_traced_strides(int keep) {
  return std::exchange(keeps_traced_strides, keep != 0);
}

}  // namespace npu
