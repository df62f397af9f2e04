// What the device needs of the hccl backend.
#pragma once

#include <c10/core/Device.h>

namespace npu::hccl {

// Waits for the device's pending collectives, as synchronizing a card would.
void synchronize(c10::DeviceIndex device);

}  // namespace npu::hccl
