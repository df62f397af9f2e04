// What ATen and DDP ask of an accelerator, apart from its guard and kernels.
#include "common/compat.h"

#if !NPU_TORCH_2_0  // which has no hooks
#include <ATen/detail/PrivateUse1HooksInterface.h>

#include <torch/csrc/distributed/c10d/reducer_timer.hpp>

#include "runtime/allocators.h"
#include "runtime/generator.h"
#include "runtime/runtime.h"

namespace npu {
namespace {

struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return device_count() > 0; }
  bool hasPrimaryContext(c10::DeviceIndex) const override {
    return is_started() && !is_in_bad_fork();
  }

  c10::DeviceIndex deviceCount() const override { return device_count(); }
  c10::DeviceIndex getCurrentDevice() const override { return current_device(); }
  void setCurrentDevice(c10::DeviceIndex device) const override {
    set_device_unchecked(resolve(device));
  }
  c10::DeviceIndex exchangeDevice(c10::DeviceIndex device) const override {
    const c10::DeviceIndex previous = current_device();
    setCurrentDevice(device);
    return previous;
  }
  c10::DeviceIndex maybeExchangeDevice(c10::DeviceIndex device) const override {
    return exchangeDevice(device);
  }

  const at::Generator& getDefaultGenerator(c10::DeviceIndex device) const override {
    return default_generator(device);
  }
  at::Generator getNewGenerator(c10::DeviceIndex device) const override {
    return new_generator(device);
  }

  c10::Allocator* getPinnedMemoryAllocator() const override { return pinned_allocator(); }
  bool isPinnedPtr(const void* address) const override {
    return owner_of(address) == NPU_OWNER_PINNED;
  }
  void resizePrivateUse1Bytes(const c10::Storage& storage, size_t bytes) const override {
    resize_storage(storage, bytes);
  }
};

// Kernels run on the host, so the host's clock times DDP's phases.
struct ReducerTimer final : c10d::Timer {
  explicit ReducerTimer(c10::Device) {}

  std::optional<int64_t> measureDifference(Event start, Event end) override {
    const auto from = getTimestamp(start), to = getTimestamp(end);
    if (!from || !to || *to < *from) {
      return std::nullopt;
    }
    return *to - *from;
  }
};

const bool hooks_registered = (at::RegisterPrivateUse1HooksInterface(new Hooks), true);

}  // namespace
}  // namespace npu

namespace c10d {
C10_REGISTER_TYPED_CLASS(TimerRegistry, npu::kDeviceType, npu::ReducerTimer);
}
#endif
