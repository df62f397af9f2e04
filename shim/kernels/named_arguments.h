// An op's boxed arguments, by the names in its schema.
#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/stack.h>

#include <string_view>

namespace npu {

// A view of the top of the stack, which lasts until the op is called.
class NamedArguments {
 public:
  NamedArguments(const c10::FunctionSchema& schema, torch::jit::Stack& stack)
      : declared_(schema.arguments()), values_(stack.data() + stack.size() - declared_.size()) {}

  size_t size() const { return declared_.size(); }
  const c10::Argument& declared(size_t i) const { return declared_[i]; }
  c10::IValue& operator[](size_t i) const { return values_[i]; }

  // Null if the op has no such argument, or it is None.
  c10::IValue* find(std::string_view name) const {
    for (size_t i = 0; i < size(); i++) {
      if (declared_[i].name() == name) {
        return values_[i].isNone() ? nullptr : &values_[i];
      }
    }
    return nullptr;
  }

  // Undefined if there is none.
  at::Tensor tensor(std::string_view name) const {
    const c10::IValue* value = find(name);
    return value && value->isTensor() ? value->toTensor() : at::Tensor();
  }

  bool is_true(std::string_view name) const {
    const c10::IValue* value = find(name);
    return value && value->toBool();
  }

 private:
  const std::vector<c10::Argument>& declared_;
  c10::IValue* values_;
};

}  // namespace npu
