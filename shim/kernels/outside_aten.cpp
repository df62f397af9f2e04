#include "kernels/outside_aten.h"

#include <iterator>
#include <mutex>
#include <sstream>
#include <unordered_map>

#include "kernels/libraries.h"
#include "kernels/on_twins.h"
#include "runtime/runtime.h"

namespace npu {
namespace {

// The user's ops come and go, and each one's kernel with it.
class UsersKernels final : public c10::OpRegistrationListener {
 public:
  c10::intrusive_ptr<Kernel> of(const c10::OperatorHandle& op) {
    const std::lock_guard lock(mutex_);
    c10::intrusive_ptr<Kernel>& kernel = kernels_[&op.schema()];
    if (!kernel) {
      Plan::Style style{Plan::Expects::kNone};
      style.has_only_cpu_kernel = true;
      kernel = c10::make_intrusive<Kernel>(on_twins(c10::DispatchKey::CPU), std::move(style));
    }
    return kernel;
  }

  void onOperatorRegistered(const c10::OperatorHandle&) override {}
  void onOperatorDeregistered(const c10::OperatorHandle& op) override {
    if (!is_in_bad_fork()) {  // the lock's owner may not have been copied
      const std::lock_guard lock(mutex_);
      kernels_.erase(&op.schema());
    }
  }

 private:
  std::mutex mutex_;
  std::unordered_map<const c10::FunctionSchema*, c10::intrusive_ptr<Kernel>> kernels_;
};

UsersKernels* users_kernels = nullptr;  // the dispatcher owns it

void run_users_op(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) {
  TORCH_CHECK_NOT_IMPLEMENTED(op.hasKernelForDispatchKey(c10::DispatchKey::CPU), "The operator '",
                              op.operator_name(),
                              "' is unsupported on the built-in npu, which runs CPU kernels: "
                              "it has none. Register one for the CPU or for PrivateUse1.");
  start();
  (*users_kernels->of(op))(op, keys, stack);
}

}  // namespace

void register_cpu_fallback() {
  auto listener = std::make_unique<UsersKernels>();
  users_kernels = listener.get();
  new c10::RegistrationHandleRAII(
      c10::Dispatcher::singleton().addRegistrationListener(std::move(listener)));
  library("_", c10::DispatchKey::PrivateUse1)
      .fallback(torch::CppFunction::makeFromBoxedFunction<&run_users_op>());
}

// For torch_npu_go/_builtin/bridge/kernels.py. The last argument holds names, separated by spaces.
NPU_EXPORT npu_error* npu_shim_launch_python_kernel(const char* name_space, const char* op,
                                                    const char* on_any_device) {
  return contain([&] {
    std::istringstream names(on_any_device);
    Plan::Style style{Plan::Expects::kNone};
    style.on_any_device.emplace(std::istream_iterator<std::string>(names),
                                std::istream_iterator<std::string>());
    library(name_space, c10::DispatchKey::PrivateUse1)
        .impl(op, kernel_with(on_twins(kPythonBodyKey), std::move(style)));
  });
}

}  // namespace npu
