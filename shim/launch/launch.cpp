#include "launch/launch.h"

#include <ATen/record_function.h>

#include "common/compat.h"
#include "launch/capture.h"
#include "launch/conversion.h"
#include "launch/downcasts.h"
#include "launch/host_uses.h"
#include "launch/host_waits.h"
#include "launch/own_backward.h"
#include "launch/strides.h"
#include "launch/survey.h"
#include "launch/values.h"
#include "runtime/autograd_threads.h"
#include "runtime/capturing.h"
#include "runtime/runtime.h"

namespace npu {
namespace {

// Lasts as long as a kernel, and shows in a profile as "aten::mm [npu:0]".
// _builtin/bridge/kernel_marks.py reads that form.
class KernelMark {
 public:
  KernelMark(const Plan& plan, c10::DeviceIndex device) {
    auto callbacks = at::getStepCallbacksUnlessEmpty(at::RecordScope::FUNCTION);
    if (callbacks && !is_only_our_observer(*callbacks)) {
      range_ = std::make_unique<at::RecordFunction>(std::move(*callbacks));
      range_->before(c10::str(plan.name, " [npu:", int{device}, "]"));
    }
  }

 private:
  std::unique_ptr<at::RecordFunction> range_;
};

// Between two devices, each one's stream waits for the other's.
void order_arguments(const Plan& plan, Survey& survey) {
  const c10::DeviceIndex device = survey.device.index();
  const bool joins_devices =
      survey.other_device >= 0 && (survey.watching || has_unfinished_copies());
  if (joins_devices) {
    order_device_after(device, survey.other_device);
  }
  order_accesses(survey.watching, plan.name, device, survey.accesses);
  if (joins_devices) {
    order_device_after(survey.other_device, device);
  }
}

bool keep_on_card(const at::Tensor& tensor) {
  return InsideKernel::keep_as_result(*tensor.storage().unsafeGetStorageImpl(),
                                      tensor.device().index());
}

// Charges the card for what the kernel has made or resized, and lists those writes.
void keep_results(const Plan& plan, const Survey& survey, c10::ArrayRef<c10::IValue> results,
                  Accesses& writes) {
  for (const auto& [tensor, memory, count] : survey.written) {
    if (tensor.storage().data() != memory || tensor.numel() != count) {
      keep_on_card(tensor);
      add_access(writes, tensor, /*writes=*/true);
    }
  }
  for (size_t i = 0; i < results.size(); i++) {
    if (plan.schema.returns()[i].alias_info() != nullptr) {
      continue;
    }
    for_each_tensor(results[i], [&](const at::Tensor& tensor) {
      // Some ops hand back an argument without declaring it.
      if (is_on_card(tensor) && !is_wrapper(tensor) &&
          (keep_on_card(tensor) ||
           (tensor.use_count() == 1 && tensor.storage().use_count() == 1))) {
        add_access(writes, tensor, /*writes=*/true);
      }
    });
  }
}

InsideKernel::Allocations expected_results(const Plan& plan, const Survey& survey) {
  if (plan.expects == Plan::Expects::kAll || survey.has_other_layout) {
    return InsideKernel::kAll;
  }
  return plan.expects == Plan::Expects::kNone ? InsideKernel::kNone
                                              : plan.results.recall(survey.form);
}

}  // namespace

void launch(const c10::OperatorHandle& op, const Plan& plan, const Body& own_body,
            torch::jit::Stack& stack) {
  const size_t first = stack.size() - plan.roles.size();
  const auto top_of_stack = [&] {
    return c10::ArrayRef<c10::IValue>(stack.data() + first, stack.size() - first);
  };
  Survey survey(plan, top_of_stack());
  const std::unique_ptr<Body> recorder =
      C10_UNLIKELY(are_graphs_at_work()) ? recorder_for(op, plan, own_body, survey, top_of_stack())
                                         : nullptr;
  const Body& body = recorder ? *recorder : own_body;
  if (InsideKernel::is_open()) {
    const InsideKernel nested;
    return body.run(op, plan, survey.device, stack);
  }

  const c10::DeviceIndex device = survey.device.index();
  Judgement judgement = survey.is_suspect ? plan.record.judge(top_of_stack()) : Judgement();
  judgement.before_op();
  judgement.override_argument(stack, first);
  std::optional<Lineage> lineage;
  if (C10_UNLIKELY(has_downcasts.load(std::memory_order_relaxed)) &&
      (survey.has_doubles || plan.crosses_devices)) {
    lineage.emplace(plan.schema, top_of_stack());
  }
  const HostWait wait(plan, survey, top_of_stack());
  wait.show_to_user();
  if (wait.ahead) {
    host_waits_for(device);
  }
  if (!survey.accesses.empty()) {
    if (wait.copy) {
      wait.copy->name_target(survey.accesses);
    }
    order_arguments(plan, survey);
  }
  if (wait.copy) {
    wait.copy->order(plan.name, device);
  } else if (survey.has_host_scalar && !survey.has_host_tensor) {
    judge_host_reads(plan.name, top_of_stack());
  }
  if constexpr (NPU_TORCH_2_0) {
    note_backward_on(device);  // its engine never asks the guard for a stream
  }

  Accesses& writes = survey.accesses;
  writes.clear();
  {
    const KernelMark mark(plan, device);
    const InsideKernel::Allocations expected = expected_results(plan, survey);
    const InsideKernel kernel(expected);
    const OwnBackward backward(plan.record->traits, top_of_stack());
    if (C10_LIKELY(judgement.conversion.changed == 0)) {
      body.run(op, plan, survey.device, stack);
    } else {
      run_converted(judgement.conversion, plan, stack,
                    [&] { body.run(op, plan, survey.device, stack); });
    }
    if (plan.record->contiguous_results) {
      make_results_contiguous(plan.schema, stack);
    }
    keep_results(plan, survey, top_of_stack(), writes);
    if (kernel.results() != expected && expected != InsideKernel::kAll &&
        plan.expects == Plan::Expects::kAsBefore) {
      plan.results.remember(survey.form, kernel.results());
    }
  }

  plan.record.count_launch();
  if (lineage) {
    lineage->pass_on(top_of_stack());
  }
  order_accesses(is_watching(), plan.name, device, writes);
  if (wait.behind) {
    host_waits_for(device);
  }
  judgement.after_op();
}

const Plan& Kernel::plan(const c10::OperatorHandle& op) {
  start();  // refuses a forked child before it meets the lock
  if (C10_UNLIKELY(!is_planned_.load(std::memory_order_acquire))) {
    const std::lock_guard lock(planning_);
    if (!is_planned_) {
      body_->prepare(plan_.emplace(op, style_));
      is_planned_.store(true, std::memory_order_release);
    }
  }
  return *plan_;
}

}  // namespace npu
