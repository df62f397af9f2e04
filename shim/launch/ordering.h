// Tells Go's stream model what each op touches, and reports the races that it
// finds. While no race is possible, nothing here enters Go.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "abi/device.h"

namespace npu {

// An op's part in the order of its stream, worked out from its schema.
class OpOrdering {
 public:
  explicit OpOrdering(const c10::OperatorHandle& op);

  // Throws on a race in strict mode, while the op has yet to change anything.
  void before(c10::DeviceIndex device, c10::ArrayRef<c10::IValue> arguments) const;
  void after(c10::DeviceIndex device, c10::ArrayRef<c10::IValue> results) const;

 private:
  const c10::FunctionSchema& schema_;
  const char* name_;    // never freed
  bool indexes_first_;  // it touches only some elements of its first argument
  bool waits_;          // the host needs the result, and so waits for the stream
};

// While one is alive, this thread's copies are part of a collective and go unreported.
class UnorderedCopies {
 public:
  UnorderedCopies();
  ~UnorderedCopies();
  UnorderedCopies(const UnorderedCopies&) = delete;
  UnorderedCopies& operator=(const UnorderedCopies&) = delete;
};

// Call before the bytes move.
void order_copy(const at::Tensor& target, const at::Tensor& source, bool non_blocking);
void order_allocation(const void* memory) noexcept;
void order_stream_switch(npu_stream stream);

}  // namespace npu
