#include "device/kernels.h"

#include <c10/core/DeviceGuard.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/library.h>

#include <mutex>
#include <string_view>

#include "device/boxed_kernel.h"
#include "device/native_ops.h"
#include "device/twins.h"
#include "device/values.h"

namespace npu {
namespace {

using c10::DispatchKey;

// Their CPU kernels only edit metadata or call other ops, so they take npu
// tensors as they are. native_dropout thereby draws from the npu's generator.
constexpr std::string_view kDeviceAgnosticOps[] = {
    "aten::unfold", "aten::view_as_real", "aten::view_as_complex", "aten::resize_",
    "aten::set_",   "aten::is_set_to",    "aten::native_dropout",  "aten::_nested_view_from_buffer",
};

// Composite ops that would look for a vendor's convolution library.
constexpr const char* kCompositesRunOnTwins[] = {"convolution", "_convolution",
                                                 "convolution_backward"};

class TwinKernel final : public c10::OperatorKernel {
 public:
  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet, torch::jit::Stack* stack) {
    start();  // planning needs the chip, and must not throw
    std::call_once(planned_, [&] { plan_.emplace(op); });
    run_on_twins(op, *plan_, *stack);
  }

 private:
  std::once_flag planned_;
  std::optional<Plan> plan_;
};

// Runs the kernel of a CPU dispatch key on the npu tensors themselves.
template <DispatchKey kCpuKey>
void run_in_place(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  c10::OptionalDeviceGuard guard;
  for (const c10::IValue& argument : torch::jit::last(*stack, op.schema().arguments().size())) {
    for_each_tensor(argument, [&](const at::Tensor& tensor) {
      if (is_npu(tensor) && !guard.current_device()) {
        guard.reset_device(tensor.device());
      }
    });
  }
  const Unjudged parts;
  op.redispatchBoxed(c10::DispatchKeySet(kCpuKey), stack);
}

// For ops from outside aten. They come and go, so no plan is kept.
void run_unregistered(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  TORCH_CHECK_NOT_IMPLEMENTED(op.hasKernelForDispatchKey(DispatchKey::CPU), "The operator '",
                              op.operator_name(),
                              "' is unsupported on the built-in npu, which runs CPU kernels: "
                              "it has none. Register one for the CPU or for PrivateUse1.");
  run_on_twins(op, Plan(op), *stack);
}

// Never destroyed, so that kernels outlast every thread that may call them.
torch::Library& library(const char* name_space, DispatchKey key) {
  return *new torch::Library(torch::Library::IMPL, name_space, key, __FILE__, __LINE__);
}

// Calls add(name) for each aten op with a kernel for cpu_key and none for npu_key.
template <typename Add>
void for_each_missing_op(DispatchKey cpu_key, DispatchKey npu_key, Add&& add) {
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    if (name.name.rfind("aten::", 0) != 0) {
      continue;
    }
    const auto op = dispatcher.findOp(name);
    if (op && op->hasKernelForDispatchKey(cpu_key) && !op->hasKernelForDispatchKey(npu_key)) {
      add(name);
    }
  }
}

torch::CppFunction twin_kernel() {
  return torch::CppFunction::makeFromBoxedFunctor(std::make_unique<TwinKernel>());
}

template <DispatchKey kCpuKey>
torch::CppFunction in_place_kernel() {
  return torch::CppFunction::makeFromBoxedFunction<&run_in_place<kCpuKey>>();
}

void register_dense() {
  torch::Library& dense = library("aten", DispatchKey::PrivateUse1);
  register_native_ops(dense);
  for (const char* name : kCompositesRunOnTwins) {
    dense.impl(name, twin_kernel());
  }
  for_each_missing_op(DispatchKey::CPU, DispatchKey::PrivateUse1, [&](const auto& name) {
    const bool is_agnostic =
        std::count(std::begin(kDeviceAgnosticOps), std::end(kDeviceAgnosticOps), name.name) != 0;
    dense.impl(c10::toString(name).c_str(),
               is_agnostic ? in_place_kernel<DispatchKey::CPU>() : twin_kernel());
  });
  library("_", DispatchKey::PrivateUse1)
      .fallback(torch::CppFunction::makeFromBoxedFunction<&run_unregistered>());
}

// Sparse and nested kernels work through the dense tensors inside, whose
// memory the host can read, so they need no twins.
template <DispatchKey kCpuKey>
void register_layout(DispatchKey npu_key) {
  torch::Library& layout = library("aten", npu_key);
  for_each_missing_op(kCpuKey, npu_key, [&](const auto& name) {
    layout.impl(c10::toString(name).c_str(), in_place_kernel<kCpuKey>());
  });
}

}  // namespace

void register_kernels() {
  register_dense();
  register_layout<DispatchKey::SparseCPU>(DispatchKey::SparsePrivateUse1);
  register_layout<DispatchKey::SparseCsrCPU>(DispatchKey::SparseCsrPrivateUse1);
  register_layout<DispatchKey::NestedTensorCPU>(DispatchKey::NestedTensorPrivateUse1);

  for (const DispatchKey key : {DispatchKey::PrivateUse1, DispatchKey::SparsePrivateUse1,
                                DispatchKey::AutogradPrivateUse1}) {
    library("aten", key)
        .impl("_has_compatible_shallow_copy_type", TORCH_FN(has_compatible_shallow_copy_type));
  }
  // Older versions leave ops that have no derivative with no kernel at all.
  if (!c10::Dispatcher::singleton().hasBackendFallbackForDispatchKey(
          DispatchKey::AutogradPrivateUse1)) {
    library("_", DispatchKey::AutogradPrivateUse1)
        .fallback(torch::autograd::basicAutogradNotImplementedFallback());
  }
}

}  // namespace npu
