// The little that the backend needs of the interpreter. It reaches Python code
// through ops that torch_npu/distributed implements, so that an exception raised
// there passes through our frames and arrives as itself.
#pragma once

#include <ATen/core/ivalue.h>

#include <vector>

namespace npu::hccl {

// Returns the op's results.
std::vector<c10::IValue> call_python(const char* op, std::vector<c10::IValue> arguments);

// Releases the GIL for a scope, if this thread holds it.
class WithoutGil {
 public:
  WithoutGil();
  ~WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  void* thread_state_ = nullptr;
};

// Starts to note Ctrl-C, for the threads on which Python cannot.
void watch_for_interrupts();

// Throws if a signal should end this thread's wait. Call it regularly while blocked.
void check_interrupts();

// Says that this thread has just come from Python code.
void note_python_ran();

}  // namespace npu::hccl
