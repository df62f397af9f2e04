// The vendor has a backward formula of its own for some ops: see npucore/ops/backward.go. PyTorch's
// runs here, and its parts are not judged. They are known by the numbers of their autograd nodes,
// since the nodes of a whole op are those of any multiplication or sum.
#pragma once

#include "launch/plan.h"

namespace npu {

// Lasts as long as a forward call.
class OwnBackward {
 public:
  OwnBackward(const Plan& plan, c10::ArrayRef<c10::IValue> arguments) {
    if (C10_UNLIKELY(plan.record->traits.own_backward)) {
      open(arguments);
    }
  }
  ~OwnBackward() {
    if (C10_UNLIKELY(has_nodes_)) {
      close();
    }
  }
  OwnBackward(const OwnBackward&) = delete;

  // Whether this thread is running one of the nodes.
  static bool is_running();

 private:
  void open(c10::ArrayRef<c10::IValue> arguments);
  void close() const;

  bool has_nodes_ = false;
  uint64_t first_node_ = 0;
};

}  // namespace npu
