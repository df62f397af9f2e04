#include "launch/formats.h"

#include <mutex>
#include <unordered_map>

#include "runtime/runtime.h"

namespace npu {
namespace {

struct FormatTags {
  struct Tag {
    c10::weak_intrusive_ptr<c10::StorageImpl> storage;  // keeps its address from going to another
    int32_t format;
  };

  std::mutex mutex;
  std::unordered_map<const c10::StorageImpl*, Tag> tags;
  size_t sweep_at = 0;
};

// Never destroyed: tensors outlive static destructors.
auto& format_tags = *new FormatTags;

void set_format(c10::StorageImpl* storage, int32_t format) {
  auto& [mutex, tags, sweep_at] = format_tags;
  const std::lock_guard lock(mutex);
  if (tags.size() >= sweep_at) {
    for (auto entry = tags.begin(); entry != tags.end();) {
      entry = entry->second.storage.expired() ? tags.erase(entry) : std::next(entry);
    }
    sweep_at = 2 * tags.size() + 64;
  }
  const c10::weak_intrusive_ptr<c10::StorageImpl> weak(
      c10::intrusive_ptr<c10::StorageImpl>::reclaim_copy(storage));
  tags.insert_or_assign(storage, FormatTags::Tag{weak, format});
  has_formats.store(true, std::memory_order_relaxed);
}

}  // namespace

std::optional<int32_t> format_of(const c10::StorageImpl& storage) {
  // In a forked child, the lock's owner may not have been copied.
  if (!has_formats.load(std::memory_order_relaxed) || is_in_bad_fork()) {
    return std::nullopt;
  }
  const std::lock_guard lock(format_tags.mutex);
  const auto found = format_tags.tags.find(&storage);
  return found == format_tags.tags.end() ? std::nullopt : std::optional(found->second.format);
}

// For torch_npu_go/_builtin/bridge/shim.py, which holds the storage.
NPU_EXPORT npu_error* npu_shim_format_of(const c10::StorageImpl* storage, int64_t* format) {
  return contain([&] { *format = format_of(*storage).value_or(-1); });
}

NPU_EXPORT npu_error* npu_shim_set_format(c10::StorageImpl* storage, int64_t format) {
  return contain([&] {
    start();
    set_format(storage, format);
  });
}

}  // namespace npu
