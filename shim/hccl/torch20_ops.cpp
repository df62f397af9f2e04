// torch 2.0 routes collectives only for the CPU and CUDA, and cannot pass a
// process group from Python to an op.
#include "common/compat.h"

#if NPU_TORCH_2_0
#include <torch/library.h>

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

namespace npu::hccl {
namespace {

// The CPU's kernel only hands its arguments to the group's CPU backend. So it
// serves the npu too, given a group that has the npu's backend in that place.
void route_to_npu_backend(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  c10::IValue& argument =
      torch::jit::peek(*stack, op.schema().argumentIndexWithName("process_group").value(),
                       op.schema().arguments().size());
  const auto group = argument.toCustomClass<c10d::ProcessGroup>();
  const auto stand_in = c10::make_intrusive<c10d::ProcessGroup>(group->getRank(), group->getSize());
  stand_in->setBackend(c10::kCPU, c10d::ProcessGroup::CUSTOM, group->getBackend(c10::kPrivateUse1));
  argument = stand_in;
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
}

}  // namespace

TORCH_LIBRARY_IMPL(c10d, PrivateUse1, m) {
  for (const c10::OperatorName& op : c10::Dispatcher::singleton().getAllOpNames()) {
    if (op.name.rfind("c10d::", 0) == 0) {
      m.impl(op.name.c_str(), torch::CppFunction::makeFromBoxedFunction<&route_to_npu_backend>());
    }
  }
}

TORCH_LIBRARY_FRAGMENT(_torch_npu_go, m) {
  m.def("group_at", [](int64_t address) {
    return c10::intrusive_ptr<c10d::ProcessGroup>::reclaim_copy(
        reinterpret_cast<c10d::ProcessGroup*>(address));
  });
}

}  // namespace npu::hccl
#endif
