// Runs a CPU kernel by way of a wider type, so that its results are rounded once.
#pragma once

#include "launch/plan.h"

namespace npu {

struct WidenedOp;

class Widening {
 public:
  explicit Widening(const c10::FunctionSchema& schema);

  // Takes CPU arguments, dense or sparse, from the stack and leaves CPU results. Returns false,
  // and does nothing, if the kernel is to have its arguments as they are.
  bool call(const c10::OperatorHandle& op, const Plan& plan, torch::jit::Stack& stack) const;

 private:
  const WidenedOp* widened_;  // null for most ops
};

}  // namespace npu
