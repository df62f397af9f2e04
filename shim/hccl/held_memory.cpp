#include "hccl/held_memory.h"

#include <pthread.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "common/collectives.h"

namespace npu::hccl {
namespace {

std::mutex holders_mutex;  // guards the list, and the members of all in it
HeldMemory* first_holder = nullptr;

// A forked child drops the calls that it inherits, so it needs the lock.
[[maybe_unused]] const int holders_survive_forks = pthread_atfork(
    [] { holders_mutex.lock(); }, [] { holders_mutex.unlock(); }, [] { holders_mutex.unlock(); });

}  // namespace

void HeldMemory::hold(const c10::Storage& storage) {
  const std::lock_guard lock(holders_mutex);
  storages_.push_back(storage);
  if (link_ == nullptr) {
    link_ = &first_holder;
    next_ = std::exchange(first_holder, this);
    if (next_ != nullptr) {
      next_->link_ = &next_;
    }
  }
}

void HeldMemory::release() {
  decltype(given_up_) freed_after_unlocking;
  const std::lock_guard lock(holders_mutex);
  if (link_ != nullptr) {
    if (next_ != nullptr) {
      next_->link_ = link_;
    }
    *std::exchange(link_, nullptr) = next_;
    freed_after_unlocking.swap(given_up_);
  }
}

void HeldMemory::pass_on(const c10::StorageImpl& storage, c10::DataPtr memory) {
  const auto shared = std::make_shared<c10::DataPtr>(std::move(memory));
  const std::lock_guard lock(holders_mutex);
  for (HeldMemory* holder = first_holder; holder != nullptr; holder = holder->next_) {
    if (std::any_of(
            holder->storages_.begin(), holder->storages_.end(),
            [&](const c10::Storage& held) { return held.unsafeGetStorageImpl() == &storage; })) {
      holder->given_up_.push_back(shared);
    }
  }
}

void replace_memory(c10::StorageImpl& storage, c10::DataPtr memory) {
  HeldMemory::pass_on(storage, storage.set_data_ptr(std::move(memory)));
}

}  // namespace npu::hccl
