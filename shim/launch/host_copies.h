// How a card makes a copy to or from the host: see CopyKernelOpApi.cpp and
// process_non_blocking_copy in torch_npu. Only pinned memory is copied while the host goes on.
// Whatever is not contiguous passes through a pageable buffer, and so makes the host wait.
#pragma once

#include <ATen/core/ivalue.h>

#include "runtime/stream_model.h"

namespace npu {

class HostCopy {
 public:
  // The arguments of copy_.
  explicit HostCopy(c10::ArrayRef<c10::IValue> arguments);

  bool makes_host_wait() const { return route_ == Route::kAfterWait || route_ == Route::kStaged; }

  // Says where the reads of a queued download go.
  void name_target(Accesses& on_card) const;

  // Tells Go what the copy does to pinned memory, and in strict mode throws on a race.
  void order(const char* op, c10::DeviceIndex device) const;

 private:
  enum class Route : uint8_t {
    kNone,       // nothing passes between a card and the host
    kQueued,     // the stream uses the host's tensor when it gets there
    kAfterWait,  // the host's tensor is used once the stream has caught up
    kStaged,     // the host reads its tensor at once, to pack or cast it
  };

  const bool is_to_host_;
  const at::Tensor& on_host_;
  Route route_;
};

}  // namespace npu
