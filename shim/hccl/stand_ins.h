// Go moves plain bytes, so a tensor that is anything else gets a contiguous
// stand-in. Go has the copies made within the call's own turn: nothing can see
// the call finished before them, and they keep the order of the calls.
#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "abi/hccl.h"

namespace npu::hccl {

// The copies in one direction. It keeps addresses: the caller holds the memory.
class StandInCopies {
 public:
  // The factor is a CPU or npu scalar, if there is one.
  void add(const at::Tensor& target, const at::Tensor& source, const at::Tensor& factor = {});
  // Valid while this object stays where it is.
  npu_hccl_copy for_go();

 private:
  struct Copy {
    at::Tensor target, source, factor;
  };

  void run() const;

  std::vector<Copy> copies_;
};

}  // namespace npu::hccl
