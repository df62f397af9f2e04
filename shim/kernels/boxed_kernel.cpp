#include "kernels/boxed_kernel.h"

#include <c10/core/DeviceGuard.h>

#include "common/compat.h"
#include "kernels/twins.h"
#include "kernels/widen.h"
#include "launch/observers.h"
#include "launch/values.h"
#include "runtime/allocators.h"
#include "runtime/autograd_threads.h"
#include "runtime/generator.h"
#include "runtime/runtime.h"

namespace npu {
namespace {

at::Generator generator_for_cpu(const c10::IValue& given, c10::Device device) {
  if (given.isNone() || !given.toGenerator().defined()) {
    return next_cpu_generator(default_generator(device.index()));
  }
  const at::Generator generator = given.toGenerator();
  TORCH_CHECK(generator.device().type() == kDeviceType,
              "Expected a 'npu' device type for generator but found '", generator.device().type(),
              "'");
  return next_cpu_generator(generator);
}

void move_to_cpu(c10::IValue& argument, Plan::Role role, c10::Device device, Twins& twins) {
  if (role == Plan::Role::kGenerator) {
    argument = generator_for_cpu(argument, device);
  } else if (role == Plan::Role::kDevice) {
    if (argument.isDevice() && argument.toDevice().type() == kDeviceType) {
      argument = c10::Device(c10::kCPU);
    }
  } else {
    replace_tensors(argument, [&](at::Tensor tensor) {
      return is_npu(tensor) ? twins.twin_of(std::move(tensor), role == Plan::Role::kWritten)
                            : std::move(tensor);
    });
  }
}

}  // namespace

void run_on_twins(const c10::OperatorHandle& op, const Plan& plan, const Widening& widening,
                  c10::DispatchKey cpu_key, torch::jit::Stack& stack) {
  start();
  const size_t count = plan.roles.size();
  const size_t first = stack.size() - count;
  const c10::Device device = common_device(plan, torch::jit::last(stack, count));
  const auto breach = plan.limits.before(torch::jit::last(stack, count));
  plan.ordering.before(device.index(), torch::jit::last(stack, count));
  note_host_wait(op);
  if constexpr (NPU_TORCH_2_0) {
    note_backward_on(device.index());  // its engine never asks the guard for a stream
  }
  const KernelMark mark(plan.schema.name(), device.index());

  // The ops that a CPU kernel calls are its own business: the CPU's autocast
  // must not recast them, and autograd must not tie their views to a base.
  const c10::impl::ExcludeDispatchKeyGuard below_autograd(
      c10::autograd_dispatch_keyset_with_ADInplaceOrView |
      c10::DispatchKeySet(c10::DispatchKey::AutocastCPU));
  Twins twins(/*reuses=*/plan.is_aten);
  for (size_t i = 0; i < count; i++) {
    move_to_cpu(stack[first + i], plan.roles[i], device, twins);
  }
  {
    const SteerCpuAllocations steer(device.index());
    if (cpu_key == kPythonBodyKey) {
      const Unjudged parts;
      const c10::DeviceGuard on_its_device(device);
      op.callBoxedForDispatchKey(cpu_key, stack);
    } else if (!widening.call(op, plan, stack)) {
      op.redispatchBoxed(c10::DispatchKeySet(cpu_key), &stack);
    }
  }
  twins.write_back(device);
  for (size_t i = first; i < stack.size(); i++) {
    replace_tensors(stack[i],
                    [&](at::Tensor result) { return twins.adopt(std::move(result), device); });
  }
  plan.ordering.after(device.index(), torch::jit::last(stack, stack.size() - first));
  plan.limits.after(breach);
}

}  // namespace npu
