// Runs a CPU kernel by way of a wider type.
#pragma once

#include "launch/plan.h"

namespace npu {

class Widening {
 public:
  explicit Widening(const c10::FunctionSchema& schema);

  // Takes CPU arguments from the stack and leaves CPU results. Returns false, and
  // does nothing, if the kernel is to have its arguments as they are.
  bool call(const c10::OperatorHandle& op, const Plan& plan, torch::jit::Stack& stack) const;

  // Which types are computed in a wider one, and converted back once.
  enum class Widens : uint8_t {
    kNothing,
    kHalves,    // in float32
    kIntegers,  // in float64
  };

 private:
  Widens widens_ = Widens::kNothing;
};

}  // namespace npu
