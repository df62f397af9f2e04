// With torch_npu_go/_builtin/torch20, stands in for the hooks that torch 2.0 lacks.
#include "runtime/torch20.h"

#include "common/compat.h"

#if NPU_TORCH_2_0
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include <atomic>

#include "runtime/allocators.h"
#include "runtime/generator.h"
#include "runtime/runtime.h"

namespace npu {
namespace {

c10::Storage storage_at(int64_t address) {
  return c10::intrusive_ptr<c10::StorageImpl>::reclaim_copy(
      reinterpret_cast<c10::StorageImpl*>(address));
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(_torch_npu_go, m) {
  m.def("lazy_init() -> ()");  // Python implements it
  // torch's bindings refuse an npu storage as an argument.
  m.def("bytes_of_storage", [](int64_t address) {
    const c10::Storage storage = storage_at(address);
    return at::empty({0}, at::device(storage.device()).dtype(at::kByte)).set_(storage);
  });
}

void start_from_python() {
  static std::atomic<bool> done{false};
  if (!done) {
    torch::jit::Stack none;
    c10::Dispatcher::singleton()
        .findSchemaOrThrow("_torch_npu_go::lazy_init", "")
        .redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &none);
    done = true;
  }
}

NPU_EXPORT npu_error* npu_shim_resize_storage(int64_t address, int64_t bytes) {
  return contain([&] {
    TORCH_CHECK(bytes >= 0, "Cannot resize a storage to ", bytes, " bytes");
    resize_storage(storage_at(address), bytes);
  });
}

// An op cannot return a generator, so Python lends one to be overwritten.
NPU_EXPORT npu_error* npu_shim_get_default_generator(int64_t device, at::Generator* result) {
  return contain([&] { *result = default_generator(resolve(device)); });
}

}  // namespace npu
#endif
