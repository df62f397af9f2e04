// Autocast as one boxed kernel; npucore/ops says which op gets which
// policy. ATen's own templates would double the time that shim takes to compile.
#include "kernels/autocast.h"

#include "common/compat.h"

#if NPU_TORCH_2_0  // which has no dispatch key for it
void npu::register_autocast(const c10::OperatorName&, npu_autocast) {}
#else
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include "kernels/libraries.h"
#include "launch/values.h"
#include "runtime/runtime.h"

// From ATen/autocast_mode.h, which includes every operator's header.
namespace at::autocast {
TORCH_API ScalarType get_autocast_dtype(DeviceType device_type);
TORCH_API Tensor cached_cast(ScalarType to_type, const Tensor& arg, DeviceType device_type);
}  // namespace at::autocast

namespace npu {
namespace {

constexpr c10::DispatchKey kAutocastKey = c10::DispatchKey::AutocastPrivateUse1;

bool is_castable(const at::Tensor& tensor) {
  return is_npu(tensor) && tensor.is_floating_point() && tensor.scalar_type() != at::kDouble;
}

void cast_all(c10::IValue* arguments, size_t count, at::ScalarType type) {
  for (size_t i = 0; i < count; i++) {
    replace_tensors(arguments[i], [&](const at::Tensor& tensor) {
      return at::autocast::cached_cast(type, tensor, kDeviceType);
    });
  }
}

at::ScalarType widest_type(c10::ArrayRef<c10::IValue> arguments) {
  at::ScalarType widest = at::autocast::get_autocast_dtype(kDeviceType);
  for (const c10::IValue& argument : arguments) {
    for_each_tensor(argument, [&](const at::Tensor& tensor) {
      if (is_castable(tensor)) {
        widest = c10::promoteTypes(widest, tensor.scalar_type());
      }
    });
  }
  return widest;
}

class AutocastKernel final : public c10::OperatorKernel {
 public:
  explicit AutocastKernel(npu_autocast policy) : policy_(policy) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet, torch::jit::Stack* stack) {
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(kAutocastKey);
    const size_t count = op.schema().arguments().size();
    c10::IValue* arguments = stack->data() + stack->size() - count;
    switch (policy_) {
      case NPU_AUTOCAST_LOW_PRECISION:
        cast_all(arguments, count, at::autocast::get_autocast_dtype(kDeviceType));
        break;
      case NPU_AUTOCAST_FLOAT32:
        cast_all(arguments, count, at::kFloat);
        break;
      case NPU_AUTOCAST_WIDEST:
        cast_all(arguments, count, widest_type(torch::jit::last(*stack, count)));
        break;
      case NPU_AUTOCAST_FLOAT32_RESULT: {
        c10::IValue& dtype = arguments[op.schema().argumentIndexWithName("dtype").value()];
        if (dtype.isNone() && is_castable(arguments[0].toTensor())) {
          dtype = at::kFloat;
        }
        break;
      }
      case NPU_AUTOCAST_REFUSED:
        TORCH_CHECK(false,
                    "torch.nn.functional.binary_cross_entropy and torch.nn.BCELoss are unsafe to "
                    "autocast. Leave out the sigmoid before them, and use "
                    "binary_cross_entropy_with_logits or BCEWithLogitsLoss.");
    }
    op.callBoxed(stack);
  }

 private:
  npu_autocast policy_;
};

}  // namespace

void register_autocast(const c10::OperatorName& op, npu_autocast policy) {
  if (!c10::Dispatcher::singleton().hasBackendFallbackForDispatchKey(kAutocastKey)) {
    library("_", kAutocastKey).fallback(torch::CppFunction::makeFallthrough());
  }
  library("aten", kAutocastKey)
      .impl(c10::toString(op).c_str(),
            torch::CppFunction::makeFromBoxedFunctor(std::make_unique<AutocastKernel>(policy)));
}

}  // namespace npu
#endif
