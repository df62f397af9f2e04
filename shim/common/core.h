// How shim reaches Go, and how errors cross in each direction.
#pragma once

#include <c10/util/Exception.h>
#include <cxxabi.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <new>
#include <string>
#include <string_view>

#include "abi/gate.h"
#include "common/compat.h"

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
inline npu_error* make_error(int32_t kind, std::string_view message) noexcept {
  auto* error = static_cast<npu_error*>(std::calloc(1, sizeof(npu_error) + message.size() + 1));
  if (error == nullptr) {
    std::abort();  // null would report success
  }
  char* text = reinterpret_cast<char*>(error + 1);
  message.copy(text, message.size());
  *error = {kind, text};
  return error;
}

// The exception that is being handled, as the error from which raise would make its like.
inline npu_error* current_error() noexcept {
  try {
    throw;
  } catch (const c10::ValueError& error) {
    return make_error(NPU_ERROR_VALUE, error.what_without_backtrace());
  } catch (const c10::OutOfMemoryError& error) {
    return make_error(NPU_ERROR_OUT_OF_MEMORY, error.what_without_backtrace());
  } catch (const c10::NotImplementedError& error) {
    return make_error(NPU_ERROR_UNSUPPORTED, error.what_without_backtrace());
  } catch (const AnyDistributedError& error) {
    return make_error(NPU_ERROR_DISTRIBUTED, error.what_without_backtrace());
  } catch (const c10::Error& error) {
    return make_error(NPU_ERROR_RUNTIME, error.what_without_backtrace());
  } catch (const std::bad_alloc&) {
    return make_error(NPU_ERROR_OUT_OF_MEMORY, "the host is out of memory");
  } catch (const std::exception& error) {
    return make_error(NPU_ERROR_RUNTIME, error.what());
  } catch (...) {
    return make_error(NPU_ERROR_RUNTIME, "a C++ exception of an unknown type was thrown");
  }
}

// Runs body for a caller in another language, which no exception may reach.
template <typename Body>
npu_error* contain(Body&& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const abi::__forced_unwind&) {
    // Python ends a thread that asks for the GIL during exit. To stop that
    // unwinding aborts, and so does letting it reach Go: wait for the exit.
    while (true) {
      pause();
    }
  } catch (...) {
    return current_error();
  }
}

}  // namespace npu
