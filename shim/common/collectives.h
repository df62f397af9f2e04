// What the device needs of the hccl backend.
#pragma once

#include <c10/core/Device.h>
#include <c10/core/StorageImpl.h>

namespace npu::hccl {

// Waits for the device's pending collectives, as synchronizing a card would.
void synchronize(c10::DeviceIndex device);

// Gives a storage other memory. The old is freed once no collective is using it.
void replace_memory(c10::StorageImpl& storage, c10::DataPtr memory);

}  // namespace npu::hccl
