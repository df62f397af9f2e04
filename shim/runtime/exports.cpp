// What torch_npu_go/_builtin/bridge/shim.py calls. ctypes, unlike pybind11, ties the
// library to no Python version; and unlike an op, no dispatch mode sees the call.
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>

#include "runtime/generator.h"
#include "runtime/inside_kernel.h"
#include "runtime/runtime.h"
#include "runtime/stream_model.h"

namespace npu {

NPU_EXPORT npu_error* npu_shim_start() { return contain(start); }
NPU_EXPORT int npu_shim_is_started() { return is_started(); }
NPU_EXPORT int npu_shim_is_in_bad_fork() { return is_in_bad_fork(); }
NPU_EXPORT int npu_shim_is_inside_kernel() { return InsideKernel::is_open(); }
NPU_EXPORT int npu_shim_current_device() { return current_device(); }

NPU_EXPORT npu_error* npu_shim_resolve(int64_t device, int64_t* resolved) {
  return contain([&] { *resolved = resolve(device); });
}

NPU_EXPORT npu_error* npu_shim_set_device(int64_t device) {
  return contain([&] { set_device_unchecked(resolve(device)); });
}

NPU_EXPORT npu_error* npu_shim_synchronize(int64_t device) {
  return contain([&] { synchronize_device(device); });
}

NPU_EXPORT npu_error* npu_shim_current_stream(int64_t device, int64_t* id) {
  return contain([&] { *id = current_stream(resolve(device)).id; });
}

NPU_EXPORT npu_error* npu_shim_set_stream(int64_t device, int64_t id) {
  return contain([&] { set_stream({resolve(device), id}); });
}

NPU_EXPORT npu_error* npu_shim_stream_from_pool(int64_t device, int64_t priority, int64_t* id) {
  return contain(
      [&] { check(api().stream_from_pool(resolve(device), priority < 0 ? -1 : 0, id)); });
}

// Only the dispatcher can hand a generator to Python.
TORCH_LIBRARY_FRAGMENT(_torch_npu_go, m) {
  m.def("default_generator(int device) -> Generator?",
        [](int64_t device) { return default_generator(resolve(device)); });
}

}  // namespace npu
