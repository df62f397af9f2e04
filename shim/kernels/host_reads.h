// The reads of a CPU tensor that outlast their op: see launch/host_uses.h.
#pragma once

namespace npu {

// After the npu's kernels, which would otherwise mirror these.
void register_host_reads();

}  // namespace npu
