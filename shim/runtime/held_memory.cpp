#include "runtime/held_memory.h"

#include <c10/util/flat_hash_map.h>

#include <atomic>
#include <mutex>

#include "runtime/runtime.h"

namespace npu {
namespace {

struct Hold {
  size_t holders = 0;
  bool is_released = false;
};

// A forked child must not take the lock, whose owner may not have been copied.
std::mutex holds_lock;
// Never destroyed: tensors outlive static destructors.
auto& hold_at = *new ska::flat_hash_map<void*, Hold>;
// Spares each release the lock while there are none.
std::atomic<bool> has_holds{false};

}  // namespace

void HeldMemory::hold(const c10::Storage& storage) {
  storages_.push_back(storage);
  void* address = storage.data_ptr().get();
  const std::lock_guard lock(holds_lock);
  hold_at[address].holders++;
  addresses_.push_back(address);
  has_holds.store(true, std::memory_order_relaxed);
}

void HeldMemory::let_go() noexcept {
  if (addresses_.empty() || is_in_bad_fork()) {
    return;
  }
  const std::lock_guard lock(holds_lock);
  for (void* address : addresses_) {
    const auto held = hold_at.find(address);
    if (--held->second.holders == 0) {
      if (held->second.is_released) {
        release(address);
      }
      hold_at.erase(held);
    }
  }
  addresses_.clear();
  has_holds.store(!hold_at.empty(), std::memory_order_relaxed);
}

void release_when_unheld(void* memory) noexcept {
  if (has_holds.load(std::memory_order_relaxed) && !is_in_bad_fork()) {
    const std::lock_guard lock(holds_lock);
    if (const auto held = hold_at.find(memory); held != hold_at.end()) {
      held->second.is_released = true;
      return;
    }
  }
  release(memory);
}

}  // namespace npu
