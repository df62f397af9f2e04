// The scope of one kernel on a card. The ops that it is made of here are its own
// business: they are not judged, ordered, marked or counted as waits of the host.
//
// Nor is the card charged for their scratch. But a CPU kernel does not say which
// of its allocations will be a result. So each is scratch unless the launch expects
// a result of it, and a result that was not expected is copied to the card.
#pragma once

#include <c10/core/StorageImpl.h>

#include <cstdint>

namespace npu {

class InsideKernel {
 public:
  // Bit n stands for a kernel's nth allocation, and the last bit for all later ones too.
  using Allocations = uint32_t;
  static constexpr Allocations kNone = 0, kAll = ~kNone;

  // Within another kernel, it is the outermost that expects.
  explicit InsideKernel(Allocations expected = kAll) noexcept;
  ~InsideKernel();
  InsideKernel(const InsideKernel&) = delete;
  InsideKernel& operator=(const InsideKernel&) = delete;

  static bool is_open() noexcept;

  // The next allocation of this thread's kernel. With no kernel, it is on the card.
  static c10::DataPtr allocate(c10::DeviceIndex device, size_t bytes);

  // These two are for the body of a kernel, whose results are scratch only if it is nested.
  static c10::DataPtr allocate_result(c10::DeviceIndex device, size_t bytes);
  // Reports whether the kernel is known to have allocated the storage.
  static bool keep_as_result(c10::StorageImpl& storage, c10::DeviceIndex device);

  // What to expect of a like call.
  Allocations results() const { return results_; }

  enum class Purpose : uint8_t { kUnknown, kScratch, kResults };

  // For a body that does know what its allocations are for, as long as this lives.
  class Allocating {
   public:
    explicit Allocating(Purpose purpose) noexcept;
    ~Allocating();
    Allocating(const Allocating&) = delete;

   private:
    const Purpose outer_;
  };

 private:
  static constexpr size_t kCounted = 31;

  InsideKernel* const outer_;
  InsideKernel& outermost_;
  const Allocations expected_;
  Allocations results_ = kNone;
  Purpose purpose_ = Purpose::kUnknown;
  size_t count_ = 0;
  const void* addresses_[kCounted];
};

}  // namespace npu
