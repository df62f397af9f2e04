// The Python frames behind each allocation, for torch.npu.memory._snapshot.
#pragma once

namespace npu {

// Does nothing unless the user asked for frames, and then takes the GIL.
void attribute_allocation(void* memory);

}  // namespace npu
