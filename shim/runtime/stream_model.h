// Tells Go's stream model what each op touches, and reports the races that it
// finds. While no race is possible, nothing here enters Go.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>

#include "runtime/runtime.h"

namespace npu {

// Tensors as the model sees them: ranges of bytes.
using Accesses = c10::SmallVector<npu_access, 8>;

// For a dense tensor that has elements.
inline npu_access access_to(const at::Tensor& tensor, bool writes, bool indexed = false) {
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  int64_t span = impl.numel(), distinct = span;
  if (!impl.is_contiguous()) {
    span = distinct = 1;
    for (int64_t d = 0; d < impl.dim(); d++) {
      span += (impl.sizes()[d] - 1) * impl.strides()[d];
      distinct *= impl.strides()[d] == 0 ? 1 : impl.sizes()[d];
    }
  }
  const auto buffer = reinterpret_cast<uintptr_t>(impl.storage().data());
  const uintptr_t start = buffer + impl.storage_offset() * impl.itemsize();
  const npu_layout layout = indexed            ? NPU_LAYOUT_INDEXED
                            : span == distinct ? NPU_LAYOUT_DENSE
                                               : NPU_LAYOUT_STRIDED;
  return {buffer, start, start + span * impl.itemsize(), static_cast<uint8_t>(layout), writes, 0};
}

// Adds nothing for a tensor that is not a plain npu one, or has no bytes.
inline void add_access(Accesses& accesses, const at::Tensor& tensor, bool writes,
                       bool indexed = false) {
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  if (impl.key_set().has(c10::DispatchKey::PrivateUse1) && impl.has_storage() &&
      !tensor.is_nested() && impl.numel() != 0) {
    accesses.push_back(access_to(tensor, writes, indexed));
  }
}

inline bool is_watching() { return __atomic_load_n(&signals().watching, __ATOMIC_RELAXED) != 0; }

inline bool has_unfinished_copies() {
  return __atomic_load_n(&signals().copies, __ATOMIC_RELAXED) != 0;
}

// Queues an op on the device's current stream, and in strict mode throws on a race.
// Unless Go is watching, the accesses must all be writes. `op` must never be freed.
void order_accesses(bool watching, const char* op, c10::DeviceIndex device, Accesses& accesses);
void order_allocation(const void* memory) noexcept;

// These are about the devices' current streams.
void host_waits_for(c10::DeviceIndex device);
void order_device_after(c10::DeviceIndex later, c10::DeviceIndex earlier);

void set_stream(npu_stream stream);
// Whether the program has ever made a stream of its own current.
inline std::atomic<bool> has_used_side_stream{false};

// Waits for the device's pending collectives too, through the hook.
void synchronize_device(int64_t device);
inline void (*await_collectives_on)(c10::DeviceIndex device) = nullptr;

}  // namespace npu
