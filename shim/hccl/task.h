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

#include "abi/hccl.h"
#include "hccl/stand_ins.h"
#include "launch/collective_order.h"
#include "runtime/held_memory.h"

namespace npu::hccl {

// One Go call.
struct Call {
  // Valid while this call stays where it is.
  npu_hccl_call* for_go() {
    description.buffers = buffers.data();
    description.pack = pack.for_go();
    description.unpack = unpack.for_go();
    return &description;
  }

  npu_hccl_call description{};
  c10::SmallVector<npu_hccl_buffer, 8> buffers;
  StandInCopies pack, unpack;
};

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

  // Filled in by the time it is posted, and constant afterwards.
  c10::SmallVector<Call, 1> calls;        // several for a coalesced call
  c10::SmallVector<uint64_t, 1> tickets;  // one for each of them, or of its parts'
  HeldMemory held;                        // all that Go reads or writes
  std::vector<at::Tensor> results;
  std::vector<std::shared_ptr<Task>> parts;  // of a coalescing block
  c10::DeviceIndex device = -1;
  bool is_collective = false;
  CollectiveOrder order;  // a coalescing block's parts each have their own

  // In an open coalescing block, which is waited for as a whole.
  std::atomic<bool> in_block = false;
  std::atomic<bool> is_postponed = false;  // by that block: Go does not have it yet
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
