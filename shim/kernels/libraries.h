#pragma once

#include <torch/library.h>

namespace npu {

// Never destroyed, so that kernels outlast every thread that may call them.
inline torch::Library& library(const char* name_space, c10::DispatchKey key) {
  return *new torch::Library(torch::Library::IMPL, name_space, key, __FILE__, __LINE__);
}

}  // namespace npu
