// What npucore/ops says of one op, and the way to put a call to its rules.
#pragma once

#include <ATen/core/ivalue.h>

#include <string>
#include <vector>

#include "abi/ops.h"
#include "runtime/findings.h"

namespace npu {

// Needs no device, so that kernels can be registered before one is chosen.
npu_op_traits traits_of(std::string op);

struct Judgement {
  // Strict mode stops where a card does, while the op has yet to change anything.
  void before_op() {
    if (strict) {
      findings.report();
    }
  }
  // Otherwise a call that PyTorch itself refuses draws no warning.
  void after_op() { findings.report(); }

  Findings findings;
  bool strict = false, downcasts = false;
};

class OpRecord {
 public:
  // Starts the device.
  OpRecord(const std::string& op, const std::vector<std::string>& arguments,
           bool reads_values = false);
  OpRecord(const OpRecord&) = delete;

  const npu_op_record* operator->() const { return &record_; }

  // The fast filter. A call needs judging only if it is always suspect, or one of these holds.
  bool suspects_tensor(size_t position, c10::ScalarType dtype) const {
    return holds(record_.suspect_dtypes | suspects_[position], static_cast<int64_t>(dtype));
  }
  bool suspects_value(size_t position, const c10::IValue& value) const {
    return value.isInt() && holds(suspects_[position], value.toInt());
  }

  // Enters Go.
  Judgement judge(c10::ArrayRef<c10::IValue> arguments) const;
  // The filter and the judgement, for a call that is not launched. Within a kernel it finds
  // nothing.
  Judgement judge_if_suspect(c10::ArrayRef<c10::IValue> arguments) const;

 private:
  static bool holds(uint64_t set, int64_t value) {
    return static_cast<uint64_t>(value) < 64 && (set >> value & 1) != 0;
  }

  std::vector<uint64_t> suspects_;
  npu_op_record record_{};
};

}  // namespace npu
