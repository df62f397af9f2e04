// The formats that npu_format_cast has given to storages: values of torch_npu.Format. They change
// no data here, and only the rules read them.
#pragma once

#include <c10/core/StorageImpl.h>

#include <atomic>
#include <optional>

namespace npu {

constexpr int32_t kFormatND = 2;

inline std::atomic<bool> has_formats{false};

std::optional<int32_t> format_of(const c10::StorageImpl& storage);

}  // namespace npu
