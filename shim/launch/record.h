// What npucore/ops says of one op, and the way to put a call to its rules.
#pragma once

#include <ATen/core/ivalue.h>

#include <algorithm>
#include <string>
#include <vector>

#include "abi/ops.h"
#include "launch/formats.h"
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

  // Gives one of the call's arguments, which end the stack, the value that a card takes it to have.
  void override_argument(std::vector<c10::IValue>& stack, size_t first) const {
    if (!override_value.isNone()) {
      stack[first + overridden] = override_value;
    }
  }

  Findings findings;
  bool strict = false, downcasts = false;
  int32_t overridden = 0;
  c10::IValue override_value;
  npu_conversion conversion{};
};

class OpRecord {
 public:
  // Starts the device. The last argument is the rest of the schema.
  OpRecord(const std::string& op, const std::vector<std::string>& arguments,
           npu_op_schema schema = {});
  OpRecord(const OpRecord&) = delete;

  const npu_op_record* operator->() const { return &record_; }

  // A locked add would slow every op, so two threads in one op at once may lose a count.
  void count_launch() const {
    const int64_t launches = __atomic_load_n(record_.launches, __ATOMIC_RELAXED);
    __atomic_store_n(record_.launches, launches + 1, __ATOMIC_RELAXED);
  }

  // Enters Go.
  Judgement judge(c10::ArrayRef<c10::IValue> arguments) const;
  bool suspects(c10::ArrayRef<c10::IValue> arguments) const;
  // The filter and the judgement, for a call that is not launched. Within a kernel it finds
  // nothing.
  Judgement judge_if_suspect(c10::ArrayRef<c10::IValue> arguments) const;

 private:
  friend class Suspicion;

  std::vector<uint64_t> suspects_;
  npu_op_record record_{};
};

// The fast filter. It is shown each argument of a call, and then says whether Go must judge it.
class Suspicion {
 public:
  explicit Suspicion(const OpRecord& op) : op_(op) {}

  void see_value(size_t position, const c10::IValue& value) {
    if (value.isInt() && static_cast<uint64_t>(value.toInt()) < 64) {
      matches_ |= op_.suspects_[position] & bit(value.toInt());
    }
  }
  void see_dtype(size_t position, c10::ScalarType dtype) {
    dtypes_ |= bit(static_cast<int64_t>(dtype));
    matches_ |= op_.suspects_[position] & bit(static_cast<int64_t>(dtype));
  }
  void see_layout(int64_t rank, bool is_contiguous, bool is_empty) {
    ranks_ |= bit(std::min<int64_t>(rank, 63));
    oddities_ |= (is_contiguous ? 0 : NPU_ODDITY_STRIDED) | (is_empty ? NPU_ODDITY_EMPTY : 0);
  }

  bool is_aroused() const {
    const uint8_t mixed = (dtypes_ & (dtypes_ - 1)) != 0 ? NPU_ODDITY_MIXED_DTYPES : 0;
    const uint8_t tiled = has_formats.load(std::memory_order_relaxed) ? NPU_ODDITY_TILED : 0;
    return (op_->always_suspect | matches_ | (op_->suspect_dtypes & dtypes_) |
            (op_->suspect_ranks & ranks_) |
            (op_->suspect_oddities & (oddities_ | mixed | tiled))) != 0;
  }

 private:
  static uint64_t bit(int64_t value) { return uint64_t{1} << value; }

  const OpRecord& op_;
  uint64_t matches_ = 0, dtypes_ = 0, ranks_ = 0;
  uint8_t oddities_ = 0;
};

}  // namespace npu
