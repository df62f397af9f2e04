// Tensors as Go's stream model sees them: ranges of bytes.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>

#include <cstdlib>
#include <memory>

#include "launch/findings.h"
#include "runtime/runtime.h"

namespace npu {

using Accesses = c10::SmallVector<npu_access, 8>;

// Adds nothing for a tensor that is not a plain npu one, or has no bytes.
inline void add_access(Accesses& accesses, const at::Tensor& tensor, bool writes,
                       bool indexed = false) {
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  if (!impl.key_set().has(c10::DispatchKey::PrivateUse1) || !impl.has_storage() ||
      tensor.is_nested() || impl.numel() == 0) {
    return;
  }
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
  accesses.push_back(
      {buffer, start, start + span * impl.itemsize(), static_cast<uint8_t>(layout), writes});
}

// Frees the race's strings, and reports it if there is one.
inline void report_race(npu_race race) {
  using Text = std::unique_ptr<char, void (*)(void*)>;
  const Text kind(race.kind, std::free), message(race.message, std::free);
  if (kind) {
    report_finding(kind.get(), message.get());
  }
}

}  // namespace npu
