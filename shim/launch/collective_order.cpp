#include "launch/collective_order.h"

#include "runtime/findings.h"

namespace npu {

CollectiveOrder::~CollectiveOrder() {
  if (launched_.done != 0) {
    release_quietly([&](const npu_device_api& go) { return go.destroy_event(launched_.done); });
  }
}

void CollectiveOrder::launch(const char* op, int64_t queue, c10::DeviceIndex device,
                             bool spares_inputs) {
  is_barrier_ = device < 0;
  if (is_barrier_) {
    if (!is_started()) {
      return;
    }
    device = current_device();
  }
  npu_collective call{const_cast<char*>(op), queue,        current_stream(device), accesses_.data(),
                      accesses_.size(),      spares_inputs};
  npu_findings race = 0;
  check(api().launch(&call, &launched_, &race));
  try {
    Findings(race).report();
  } catch (...) {
    withdraw();
    throw;
  }
}

// Waiting for the event, or destroying it again, does nothing afterwards.
void CollectiveOrder::withdraw() const noexcept {
  if (launched_.done != 0) {
    release_quietly([&](const npu_device_api& go) { return go.withdraw(launched_); });
  }
}

void CollectiveOrder::stream_waits() const {
  if (is_barrier_) {
    host_waits();
  } else if (launched_.done != 0) {
    check(api().wait_event(launched_.done, current_stream(launched_.stream.device)));
  }
}

void CollectiveOrder::host_waits() const {
  if (launched_.done != 0) {
    check(api().synchronize_event(launched_.done));
  }
}

// The queue's own stream would not do: later calls may have been launched on it
// since. Each queue has a second one, which follows only calls that have finished.
Optional<c10::Stream> CollectiveOrder::finished_stream() const {
  if (launched_.done == 0 || is_barrier_) {
    return {};
  }
  constexpr int64_t kBelowAllQueues = 1 << 20;
  const npu_stream finished{launched_.stream.device, launched_.stream.id - kBelowAllQueues};
  check(api().wait_event(launched_.done, finished));
  return to_c10(finished);
}

}  // namespace npu
