// Tells Go what the program does with pinned memory while a non-blocking copy is unfinished.
//
// CPU ops never reach our kernels. They are seen through the profiler's hook, which is installed
// only for that time. Unlike a dispatch key, it changes nothing about a tensor or its dispatch,
// and it sees every view and every thread.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>

#include "runtime/findings.h"
#include "runtime/stream_model.h"

namespace npu {

// Only a plain CPU tensor with some elements can be.
bool is_in_pinned_memory(const at::Tensor& tensor);

// Installs the hook. It takes itself out once every copy has finished.
void observe_host_ops();
bool is_only_our_observer(const at::StepCallbacks& callbacks);

Findings use_on_host(const char* op, Accesses& accesses);

// For the reads that the hook leaves alone: of a scalar that is passed to an npu op, and by ops
// that use the memory only after they have returned.
void judge_host_reads(const char* op, c10::ArrayRef<c10::IValue> arguments);

}  // namespace npu
