// The vendor has a backward formula of its own for some ops: see npucore/ops/backward.go. PyTorch's
// runs here, and its parts are not judged. They are known by the numbers of their autograd nodes,
// since the nodes of a whole op are those of any multiplication or sum.
#pragma once

#include <ATen/core/ivalue.h>

#include "abi/ops.h"

namespace npu {

// Lasts as long as a forward call.
class OwnBackward {
 public:
  OwnBackward(const npu_op_traits& op, c10::ArrayRef<c10::IValue> arguments) {
    if (C10_UNLIKELY(op.own_backward)) {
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
