// A collective's part in the order of streams. As on a card, it runs on its
// group's own stream, after the caller's.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Stream.h>

#include <optional>

#include "common/compat.h"
#include "runtime/stream_model.h"

namespace npu {

// Until it has been launched, the waits do nothing.
class CollectiveOrder {
 public:
  CollectiveOrder() = default;
  CollectiveOrder(const CollectiveOrder&) = delete;
  CollectiveOrder& operator=(const CollectiveOrder&) = delete;
  ~CollectiveOrder();

  void reads(const at::Tensor& tensor) { add_access(accesses_, tensor, /*writes=*/false); }
  void writes(const at::Tensor& tensor) { add_access(accesses_, tensor, /*writes=*/true); }

  // Calls with one `queue` finish in order. Throws on a race in strict mode.
  // `op` must never be freed. A call that spares its inputs does not write the
  // part of an output that is one of them. A call with no device is a barrier,
  // which the host itself waits for.
  void launch(const char* op, int64_t queue, c10::DeviceIndex device, bool spares_inputs);
  // Takes the launch back, for a call that will not be made.
  void withdraw() const noexcept;

  void stream_waits() const;
  void host_waits() const;
  // A future completed on this stream passes the order on to whoever waits for it.
  Optional<c10::Stream> finished_stream() const;

 private:
  Accesses accesses_;
  npu_launched launched_{};
  bool is_barrier_ = false;
};

}  // namespace npu
