// The body of nearly every kernel: the op's CPU kernel, run on twins of its tensors.
#pragma once

#include <memory>

#include "launch/launch.h"

namespace npu {

// Where a kernel in Python keeps its code. No tensor has this key, so only a launch gets there.
constexpr c10::DispatchKey kPythonBodyKey = c10::DispatchKey::PrivateUse3;

// Runs what the op has for a key of the CPU's, or for kPythonBodyKey.
std::unique_ptr<Body> on_twins(c10::DispatchKey key);

}  // namespace npu
