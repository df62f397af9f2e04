// Start-up, and the current device and streams of each thread.
#pragma once

#include <c10/core/Device.h>
#include <c10/core/Stream.h>

#include <atomic>

#include "abi/device.h"
#include "common/core.h"

namespace npu {

constexpr c10::DeviceType kDeviceType = c10::DeviceType::PrivateUse1;

enum class RunState : uint8_t { kNew, kStarted, kForked };
inline std::atomic<RunState> run_state{RunState::kNew};

inline bool is_started() { return run_state.load(std::memory_order_acquire) != RunState::kNew; }
inline bool is_in_bad_fork() {
  return run_state.load(std::memory_order_relaxed) == RunState::kForked;
}

void start_or_refuse();

// Starts the device if need be. Throws in a child forked after start-up.
inline void start() {
  if (C10_UNLIKELY(run_state.load(std::memory_order_acquire) != RunState::kStarted)) {
    start_or_refuse();
  }
}

// Go's half of the device, started.
inline const npu_device_api& api() {
  start();
  return *core().device;
}

// For destructors: does nothing in a forked child, whose parent owns whatever
// is being let go, and drops errors, which nobody could catch.
template <typename Call>
void release_quietly(Call&& call) noexcept {
  const npu_core* live = nullptr;
  if (!is_in_bad_fork()) {
    npu_error* error = gate->enter(&live);
    std::free(error ? error : call(*live->device));
  }
}

// Gives Go back its memory. As with release_quietly, nothing can go wrong.
void release(void* memory) noexcept;

// Does not start the device.
c10::DeviceIndex device_count();

// Which of Go's pools an address lies in. Safe at any time, in any process.
npu_owner owner_of(const void* address) noexcept;

// Only after start-up.
npu_signals& signals() noexcept;

c10::DeviceIndex current_device() noexcept;
void set_device_unchecked(c10::DeviceIndex device) noexcept;

// The device that an index means, -1 being the current one. Starts the
// runtime, and throws if there is no such device.
c10::DeviceIndex resolve(int64_t device);

npu_stream current_stream(c10::DeviceIndex resolved) noexcept;
void set_stream_unchecked(npu_stream resolved) noexcept;

inline npu_stream to_abi(c10::Stream stream) {
  TORCH_CHECK(stream.device_type() == kDeviceType, "Expected an npu stream, but got ", stream);
  return {resolve(stream.device_index()), stream.id()};
}

inline c10::Stream to_c10(npu_stream stream) {
  return c10::Stream(c10::Stream::UNSAFE,
                     c10::Device(kDeviceType, static_cast<c10::DeviceIndex>(stream.device)),
                     stream.id);
}

}  // namespace npu
