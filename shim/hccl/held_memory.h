// Keeps the memory of a call for as long as Go may touch it. Holding its tensors
// is not enough: `tensor.data = other` and `storage.resize_(0)` both let go of
// memory, and are safe on a card while a collective runs.
#pragma once

#include <c10/core/Storage.h>
#include <c10/util/SmallVector.h>

#include <memory>
#include <vector>

namespace npu::hccl {

class HeldMemory {
 public:
  HeldMemory() = default;
  HeldMemory(const HeldMemory&) = delete;
  HeldMemory& operator=(const HeldMemory&) = delete;
  ~HeldMemory() { release(); }

  void hold(const c10::Storage& storage);
  // Once Go is done. The storages stay until the end, since freeing one may take the GIL.
  void release();

  // Gives memory that a storage has given up to each call that holds the storage.
  static void pass_on(const c10::StorageImpl& storage, c10::DataPtr memory);

 private:
  c10::SmallVector<c10::Storage, 2> storages_;
  std::vector<std::shared_ptr<c10::DataPtr>> given_up_;
  // Its place in the list of all that hold something, which costs no allocation.
  HeldMemory* next_ = nullptr;
  HeldMemory** link_ = nullptr;
};

}  // namespace npu::hccl
