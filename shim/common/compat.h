// Every difference between the supported torch versions.
#pragma once

#include <torch/version.h>

#define NPU_TORCH_AT_LEAST(major, minor) \
  (TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR >= (major) * 100 + (minor))

// c10::DeviceAllocator, through which torch.accelerator reports memory.
#define NPU_HAS_DEVICE_ALLOCATOR NPU_TORCH_AT_LEAST(2, 9)
// DeviceAllocator::getMemoryInfo.
#define NPU_HAS_MEMORY_INFO NPU_TORCH_AT_LEAST(2, 10)
// at::HostAllocator, through which torch reaches pinned memory.
#define NPU_HAS_HOST_ALLOCATOR NPU_TORCH_AT_LEAST(2, 8)
// torch::CapturedTraceback, which gives C++ the Python frames.
#define NPU_HAS_TRACEBACKS NPU_TORCH_AT_LEAST(2, 1)
