#include "_cgo_export.h"
#include "abi/limits.h"
#include "internal.h"

const npu_limits_api npu_go_limits_api = {
    .of_chip = npuChipLimits,
    .of_op = npuOpLimits,
    .of_collective = npuCollectiveLimits,
    .is_whole = npuOpIsWhole,
};
