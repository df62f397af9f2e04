// One c10d call, from its launch until its tensors can be let go.
#pragma once

#include <ATen/core/ivalue.h>
#include <c10/util/SmallVector.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "launch/collective_order.h"
#include "runtime/held_memory.h"

namespace npu::hccl {

struct Task {
  // The first that is not known to have finished, or else the last.
  uint64_t next_ticket() const {
    return tickets[std::min(finished_tickets.load(), tickets.size() - 1)];
  }

  // The future, if one has been asked for.
  c10::intrusive_ptr<c10::ivalue::Future> promise() {
    const std::lock_guard lock(mutex);
    return future;
  }

  // Filled in at launch, and constant afterwards.
  c10::SmallVector<uint64_t, 1> tickets;  // several for a coalesced call
  HeldMemory held;                        // all that Go reads or writes
  std::vector<at::Tensor> results;
  // Outputs that are not contiguous, each with the stand-in that Go writes.
  std::vector<std::pair<at::Tensor, at::Tensor>> stand_ins;
  std::vector<std::shared_ptr<Task>> parts;  // of a coalescing block
  c10::DeviceIndex device = -1;
  bool is_collective = false;
  CollectiveOrder order;  // a coalescing block's parts each have their own

  std::atomic<size_t> finished_tickets = 0;
  std::atomic<bool> settled = false;  // stored after error

  std::mutex mutex;  // guards the rest until settled
  std::exception_ptr error;
  c10::intrusive_ptr<c10::ivalue::Future> future;
};

// Tells the stream model of a wait for the task: by the host, or by the current stream.
inline void note_wait(const Task& task, bool by_host) {
  by_host ? task.order.host_waits() : task.order.stream_waits();
  for (const auto& part : task.parts) {
    note_wait(*part, by_host);
  }
}

}  // namespace npu::hccl
