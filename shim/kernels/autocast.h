#pragma once

#include <ATen/core/operator_name.h>

#include "abi/ops.h"

namespace npu {

// Does nothing on torch 2.0.
void register_autocast(const c10::OperatorName& op, npu_autocast policy);

}  // namespace npu
