// What one walk over a call's arguments tells the launch.
#pragma once

#include <c10/util/SmallVector.h>

#include "launch/plan.h"
#include "runtime/stream_model.h"

namespace npu {

struct Survey {
  // An argument that the op may resize, as it was.
  struct Written {
    at::Tensor tensor;
    const void* memory;
    int64_t count;
  };

  // Refuses any mix of devices that CUDA refuses.
  Survey(const Plan& plan, c10::ArrayRef<c10::IValue> arguments);

  c10::Device device = c10::kCPU;      // the npu that the op runs on
  c10::DeviceIndex other_device = -1;  // the one that a copy between two reads from
  bool is_suspect;                     // to the record's filter
  bool has_doubles = false;
  bool has_host_tensor = false;  // other than a scalar
  bool has_host_scalar = false;
  bool has_other_layout = false;
  uint32_t form = 1;  // a hash of what decides which temporaries a CPU kernel makes
  const bool watching = is_watching();
  Accesses accesses;  // only the writes, unless Go is watching
  c10::SmallVector<Written, 2> written;
};

}  // namespace npu
