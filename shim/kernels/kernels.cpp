#include "kernels/kernels.h"

#include <c10/core/DeviceGuard.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/library.h>

#include <mutex>

#include "common/compat.h"
#include "kernels/boxed_kernel.h"
#include "kernels/native_ops.h"
#include "kernels/resize.h"
#include "kernels/twins.h"
#include "launch/values.h"

namespace npu {
namespace {

using c10::DispatchKey;

constexpr const char* kCompositesRunOnTwins[] = {
    // These would look for a vendor's convolution library.
    "convolution",
    "_convolution",
    "convolution_backward",
    // One kernel on a card, and so rounded once.
    "conv_tbc",
    "logsumexp",
    "logsumexp.out",
    "mode.values",  // refuses any device that it does not know
    "addr_",        // compares the addresses of two arguments, which boxing changes
};

class TwinKernel final : public c10::OperatorKernel {
 public:
  explicit TwinKernel(DispatchKey cpu_key, std::string on_any_device = "")
      : cpu_key_(cpu_key), on_any_device_(" " + on_any_device + " ") {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet, torch::jit::Stack* stack) {
    start();  // planning needs the chip, and must not throw
    std::call_once(planned_, [&] {
      plan_.emplace(op);
      widening_.emplace(op.schema());
      for (size_t i = 0; cpu_key_ == kPythonBodyKey && i < plan_->roles.size(); i++) {
        if (plan_->roles[i] == Plan::Role::kReadFromAnyDevice &&
            on_any_device_.find(" " + op.schema().arguments()[i].name() + " ") ==
                std::string::npos) {
          plan_->roles[i] = Plan::Role::kRead;
        }
      }
    });
    run_on_twins(op, *plan_, *widening_, cpu_key_, *stack);
  }

 private:
  DispatchKey cpu_key_;
  std::string on_any_device_;
  std::once_flag planned_;
  std::optional<Widening> widening_;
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
  const UndoFailedResize undo(op.schema(), *stack);
  op.redispatchBoxed(c10::DispatchKeySet(kCpuKey), stack);
}

// For ops from outside aten. They come and go, so no plan is kept.
void run_unregistered(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  TORCH_CHECK_NOT_IMPLEMENTED(op.hasKernelForDispatchKey(DispatchKey::CPU), "The operator '",
                              op.operator_name(),
                              "' is unsupported on the built-in npu, which runs CPU kernels: "
                              "it has none. Register one for the CPU or for PrivateUse1.");
  run_on_twins(op, Plan(op), Widening(op.schema()), DispatchKey::CPU, *stack);
}

// Never destroyed, so that kernels outlast every thread that may call them.
torch::Library& library(const char* name_space, DispatchKey key) {
  return *new torch::Library(torch::Library::IMPL, name_space, key, __FILE__, __LINE__);
}

torch::CppFunction twin_kernel(DispatchKey cpu_key) {
  return torch::CppFunction::makeFromBoxedFunctor(std::make_unique<TwinKernel>(cpu_key));
}

// Covers each aten op that has a kernel for the CPU's key and none yet for the npu's.
template <DispatchKey kCpuKey>
void mirror_cpu_kernels(DispatchKey npu_key) {
  torch::Library& aten = library("aten", npu_key);
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const auto op = dispatcher.findSchema(name);
    if (op && name.name.rfind("aten::", 0) == 0 && op->hasKernelForDispatchKey(kCpuKey) &&
        !op->hasKernelForDispatchKey(npu_key)) {
      aten.impl(c10::toString(name).c_str(),
                needs_no_twins(op->schema(), kCpuKey)
                    ? torch::CppFunction::makeFromBoxedFunction<&run_in_place<kCpuKey>>()
                    : twin_kernel(kCpuKey));
    }
  }
}

void register_dense() {
  torch::Library& dense = library("aten", DispatchKey::PrivateUse1);
  register_native_ops(dense);
  for (const char* name : kCompositesRunOnTwins) {
    dense.impl(name, twin_kernel(DispatchKey::CPU));
  }
  mirror_cpu_kernels<DispatchKey::CPU>(DispatchKey::PrivateUse1);
  library("_", DispatchKey::PrivateUse1)
      .fallback(torch::CppFunction::makeFromBoxedFunction<&run_unregistered>());
}

}  // namespace

NPU_EXPORT npu_error* npu_shim_launch_python_kernel(const char* name_space, const char* op,
                                                    const char* on_any_device) {
  return contain([&] {
    library(name_space, DispatchKey::PrivateUse1)
        .impl(op, torch::CppFunction::makeFromBoxedFunctor(
                      std::make_unique<TwinKernel>(kPythonBodyKey, on_any_device)));
  });
}

void register_kernels() {
  register_dense();
#if !NPU_TORCH_2_0  // which has only dense tensors on an outside device
  mirror_cpu_kernels<DispatchKey::SparseCPU>(DispatchKey::SparsePrivateUse1);
  mirror_cpu_kernels<DispatchKey::SparseCsrCPU>(DispatchKey::SparseCsrPrivateUse1);
  mirror_cpu_kernels<DispatchKey::NestedTensorCPU>(DispatchKey::NestedTensorPrivateUse1);
#endif

  for (const DispatchKey key : {DispatchKey::PrivateUse1, DispatchKey::SparsePrivateUse1,
                                DispatchKey::AutogradPrivateUse1}) {
    library("aten", key)
        .impl("_has_compatible_shallow_copy_type", TORCH_FN(has_compatible_shallow_copy_type));
  }
  // Older versions leave ops that have no derivative with no kernel at all.
  if (!c10::Dispatcher::singleton().hasBackendFallbackForDispatchKey(
          DispatchKey::AutogradPrivateUse1)) {
    library("_", DispatchKey::AutogradPrivateUse1).fallback(NPU_AUTOGRAD_FALLBACK);
  }
}

}  // namespace npu
