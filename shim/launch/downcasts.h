// A card answers `.double()` with float32. Outside strict mode we give float64, as
// CUDA does, and remember which storages hold such values: the rules must see them
// in the dtype that they would have on a card.
//
// Where a value's origin is in doubt it counts as downcast, since a false alarm is worse than a
// miss.
#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

#include <atomic>
#include <vector>

namespace npu {

inline std::atomic<bool> has_downcasts{false};

void mark_downcast(const at::Tensor& tensor);
bool is_downcast(const at::Tensor& tensor);
c10::ScalarType dtype_on_card(const at::Tensor& tensor);

// For a new tensor that may have taken its dtype from the model.
at::Tensor marked_like(const at::Tensor& model, at::Tensor fresh);

// While this lives, new tensors may take their dtype from a call's arguments.
class LentDowncast {
 public:
  explicit LentDowncast(c10::ArrayRef<c10::IValue> arguments);
  ~LentDowncast();
  LentDowncast(const LentDowncast&) = delete;

 private:
  const bool outer_;
};

// That is within a LentDowncast, and in a backward pass, which makes tensors in the dtypes of its
// forward pass with no word of which they were.
void mark_if_dtype_is_lent(const at::Tensor& fresh);

// Passes the mark from a call's inputs to what it makes, or overwrites whole.
class Lineage {
 public:
  // The first argument of a copy is overwritten, as an out= argument is.
  Lineage(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments);
  void pass_on(c10::ArrayRef<c10::IValue> results) const;

 private:
  const c10::FunctionSchema& schema_;
  bool is_downcast_ = false;
  std::vector<at::Tensor> overwritten_;
};

}  // namespace npu
