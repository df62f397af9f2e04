// How shim reaches Go, and how errors cross in each direction.
#pragma once

#include <c10/util/Exception.h>

#include <cstdlib>
#include <memory>
#include <string>

#include "abi/gate.h"

// Marks a function that Python calls through ctypes.
#define NPU_EXPORT extern "C" __attribute__((visibility("default")))

namespace npu {

// Set once, by npu_shim_install.
inline const npu_gate* gate = nullptr;

[[noreturn]] inline void raise(npu_error* error) {
  const int32_t kind = error->kind;
  const std::string message = error->message;
  std::free(error);
  switch (kind) {
    case NPU_ERROR_VALUE:
      C10_THROW_ERROR(ValueError, message);
    case NPU_ERROR_OUT_OF_MEMORY:
      C10_THROW_ERROR(OutOfMemoryError, message);
    case NPU_ERROR_UNSUPPORTED:
      C10_THROW_ERROR(NotImplementedError, message);
    case NPU_ERROR_DISTRIBUTED:
      C10_THROW_ERROR(DistBackendError, message);
    default:
      C10_THROW_ERROR(Error, message);
  }
}

// Throws the error, if there is one, as the matching c10 exception.
inline void check(npu_error* error) {
  if (C10_UNLIKELY(error != nullptr)) {
    raise(error);
  }
}

// This process's Go runtime. Ask again for each call: a fork replaces it.
inline const npu_core& core() {
  const npu_core* live = nullptr;
  check(gate->enter(&live));
  return *live;
}

inline uint64_t generation() { return gate->generation(); }

// An error as abi/gate.h lays it out.
inline npu_error* make_error(int32_t kind, const std::string& message) noexcept {
  auto* error = static_cast<npu_error*>(std::calloc(1, sizeof(npu_error) + message.size() + 1));
  if (error == nullptr) {
    std::abort();  // null would report success
  }
  char* text = reinterpret_cast<char*>(error + 1);
  message.copy(text, message.size());
  *error = {kind, text};
  return error;
}

// Runs body for a caller in another language, which no exception may reach.
template <typename Body>
npu_error* contain(Body&& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const c10::ValueError& error) {
    return make_error(NPU_ERROR_VALUE, error.what_without_backtrace());
  } catch (const c10::Error& error) {
    return make_error(NPU_ERROR_RUNTIME, error.what_without_backtrace());
  } catch (const std::exception& error) {
    return make_error(NPU_ERROR_RUNTIME, error.what());
  }
}

}  // namespace npu
