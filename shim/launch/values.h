// Walks the tensors in an op's boxed arguments and results.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

namespace npu {

// The lists that ops take and give hold tensors or optional tensors.
inline bool is_list_of_tensors(const c10::IValue& value) {
  return value.isList() && (value.isTensorList() || value.isOptionalTensorList());
}

// Calls visit(tensor) on each defined tensor.
template <typename Visit>
void for_each_tensor(const c10::IValue& value, Visit&& visit) {
  if (value.isTensor()) {
    if (value.toTensor().defined()) {
      visit(value.toTensor());
    }
  } else if (is_list_of_tensors(value)) {
    for (const c10::IValue& element : value.toListRef()) {
      for_each_tensor(element, visit);
    }
  }
}

// Replaces each defined tensor with change(tensor). A list may be shared with
// the caller, so it is rebuilt, not edited; one that is not shared hands over
// its tensors, so that `change` can tell when it has the only reference.
template <typename Change>
void replace_tensors(c10::IValue& value, Change&& change) {
  if (value.isTensor()) {
    if (value.toTensor().defined()) {
      value = change(std::move(value).toTensor());
    }
  } else if (is_list_of_tensors(value)) {
    c10::impl::GenericList before = std::move(value).toList();
    c10::impl::GenericList after(before.elementType());
    after.reserve(before.size());
    const bool is_shared = before.use_count() > 1;
    for (size_t i = 0; i < before.size(); i++) {
      c10::IValue element = is_shared ? before.get(i) : before.extract(i);
      replace_tensors(element, change);
      after.push_back(std::move(element));
    }
    value = std::move(after);
  }
}

}  // namespace npu
