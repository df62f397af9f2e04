// Matches calls against what npucore/limits says of the chip. Everything here
// needs the device to have started, and may throw as launch/findings.h says.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>

#include <optional>

#include "abi/limits.h"

#include "common/compat.h"

namespace npu {

// Returns the setting that it replaces.
bool set_unjudged(bool unjudged) noexcept;

// While one lives, the ops of its thread are parts of something that a card
// does in another way, and are not judged.
class Unjudged {
 public:
  Unjudged() : outer_(set_unjudged(true)) {}
  ~Unjudged() { set_unjudged(outer_); }
  Unjudged(const Unjudged&) = delete;

 private:
  bool outer_;
};

class OpLimits {
 public:
  struct Breach {
    std::optional<size_t> argument;  // none when the op falls back to the CPU
    c10::ScalarType dtype;
  };

  explicit OpLimits(const c10::FunctionSchema& schema);

  // Strict mode reports here, before the op has changed anything. Otherwise the
  // breach is handed on, so that a call which PyTorch refuses draws no warning.
  std::optional<Breach> before(c10::ArrayRef<c10::IValue> arguments) const;
  void after(const std::optional<Breach>& breach) const {
    if (breach) {
      report(*breach);
    }
  }

 private:
  std::optional<Breach> find(c10::ArrayRef<c10::IValue> arguments) const;
  void report(const Breach& breach) const;

  const c10::FunctionSchema& schema_;
  npu_op_limits limits_ = {};
};

// An aten op's name as npucore/limits has it, such as "add_.Tensor"; else empty.
std::string name_in_limits(const c10::OperatorName& op);

// Whether a card would hold the tensor's elements: not so for a subclass or a traced one.
bool is_judged(const at::Tensor& tensor);

void judge_new_tensor(c10::ScalarType dtype);
void judge_memory_format(const char* op, Optional<c10::MemoryFormat> format);
void judge_copy(const at::Tensor& target, const at::Tensor& source);
// For a cast to float64 that names no device. Gives the dtype to cast to.
c10::ScalarType judge_cast_to_double();

// `collective` is named as in torch.distributed, and `reduction` as in ReduceOp or
// empty. Both must be literals: the answer is kept by their addresses.
void judge_collective(const char* collective, const char* reduction, c10::ScalarType dtype);

}  // namespace npu
