#include "kernels/whole_ops.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <mutex>

#include "launch/limits.h"
#include "runtime/runtime.h"

namespace npu {
namespace {

using c10::DispatchKey;

class WholeOp final : public c10::OperatorKernel {
 public:
  explicit WholeOp(DispatchKey composite) : composite_(composite) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet, torch::jit::Stack* stack) {
    // Tracing comes here too, with fake tensors, and must not start the device.
    if (!is_started() || is_in_bad_fork()) {
      return op.callBoxedForDispatchKey(composite_, *stack);
    }
    std::call_once(asked_, [&] { limits_.emplace(op.schema()); });
    const auto breach = limits_->before(torch::jit::last(*stack, op.schema().arguments().size()));
    {
      const Unjudged parts;
      op.callBoxedForDispatchKey(composite_, *stack);
    }
    limits_->after(breach);
  }

 private:
  const DispatchKey composite_;
  std::once_flag asked_;
  std::optional<OpLimits> limits_;
};

void judged_contiguous(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const at::Tensor& self = torch::jit::peek(*stack, 0, 2).toTensor();
  const c10::MemoryFormat format = torch::jit::peek(*stack, 1, 2).toMemoryFormat();
  if (format != c10::MemoryFormat::Contiguous && is_judged(self) && !self.is_contiguous(format)) {
    judge_memory_format("contiguous", format);
  }
  op.callBoxedForDispatchKey(DispatchKey::CompositeImplicitAutograd, *stack);
}

void judged_to_copy(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  enum { kSelf, kDType, kLayout, kDevice, kPinMemory, kNonBlocking, kMemoryFormat, kCount };
  c10::IValue* arguments = &torch::jit::peek(*stack, 0, kCount);
  const at::Tensor& self = arguments[kSelf].toTensor();
  const bool is_plain_cast =
      !arguments[kDType].isNone() && arguments[kLayout].isNone() && arguments[kDevice].isNone();
  if (is_plain_cast && arguments[kDType].toScalarType() == at::kDouble &&
      self.scalar_type() != at::kDouble && is_judged(self)) {
    arguments[kDType] = judge_cast_to_double();
  }
  judge_memory_format("to", arguments[kMemoryFormat].toOptional<c10::MemoryFormat>());
  op.callBoxedForDispatchKey(DispatchKey::CompositeExplicitAutograd, *stack);
}

bool is_whole(const c10::OperatorName& op) {
  int32_t whole = 0;
  check(core().limits->is_whole(name_in_limits(op).data(), &whole));
  return whole != 0;
}

}  // namespace

void register_whole_ops() {
  // Never destroyed, so that kernels outlast every thread that may call them.
  auto& dense = *new torch::Library(torch::Library::IMPL, "aten", DispatchKey::PrivateUse1,
                                    __FILE__, __LINE__);
  // An op with no derivative of its own must come apart above autograd.
  auto& autograd = *new torch::Library(torch::Library::IMPL, "aten",
                                       DispatchKey::AutogradPrivateUse1, __FILE__, __LINE__);
  dense.impl("_to_copy", torch::CppFunction::makeFromBoxedFunction<&judged_to_copy>());
  for (torch::Library* library : {&dense, &autograd}) {
    library->impl("contiguous", torch::CppFunction::makeFromBoxedFunction<&judged_contiguous>());
  }

  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const auto op = dispatcher.findOp(name);
    if (!op || op->hasKernelForDispatchKey(DispatchKey::PrivateUse1) || !is_whole(name)) {
      continue;
    }
    const auto put = [&](torch::Library& library, DispatchKey composite) {
      library.impl(c10::toString(name).c_str(),
                   torch::CppFunction::makeFromBoxedFunctor(std::make_unique<WholeOp>(composite)));
    };
    if (op->hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutograd)) {
      put(dense, DispatchKey::CompositeExplicitAutograd);
    } else if (op->hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd)) {
      put(dense, DispatchKey::CompositeImplicitAutograd);
      put(autograd, DispatchKey::CompositeImplicitAutograd);
    }
  }
}

}  // namespace npu
