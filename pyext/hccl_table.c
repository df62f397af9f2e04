#include "_cgo_export.h"
#include "abi/hccl.h"
#include "internal.h"

const npu_hccl_api npu_go_hccl_api = {
    .create = npuHcclCreate,
    .check = npuHcclCheck,
    .post = npuHcclPost,
    .wait = npuHcclWait,
    .drain = npuHcclDrain,
    .hold_all = npuHcclHoldAll,
    .take_findings = npuHcclTakeFindings,
    .expire = npuHcclExpire,
    .set_timeout = npuHcclSetTimeout,
    .extend_timeout = npuHcclExtendTimeout,
    .abort = npuHcclAbort,
    .status = npuHcclStatus,
    .close = npuHcclClose,
    .forget = npuHcclForget,
};
