// What the boxed kernel needs to know about an op, worked out from its schema.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <vector>

#include "launch/limits.h"
#include "launch/ordering.h"

namespace npu {

struct Plan {
  enum class Role : uint8_t {
    kRead,
    kWritten,
    kReadFromAnyDevice,  // may stay on the CPU whatever its shape, as indices may
    kGenerator,
    kDevice,
  };

  explicit Plan(const c10::OperatorHandle& op);

  const c10::FunctionSchema& schema;
  const OpLimits limits;
  const OpOrdering ordering;
  std::vector<Role> roles;  // one for each argument
  bool is_aten = false;
};

// Whether the op's kernel for this CPU key only edits metadata or calls other
// ops, and so takes npu tensors as they are.
bool needs_no_twins(const c10::FunctionSchema& schema, c10::DispatchKey cpu_key);

// The npu that the op runs on. Refuses any mix of devices that CUDA refuses.
c10::Device common_device(const Plan& plan, c10::ArrayRef<c10::IValue> arguments);

}  // namespace npu
