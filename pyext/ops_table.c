#include "_cgo_export.h"
#include "abi/ops.h"
#include "internal.h"

const npu_ops_api npu_go_ops_api = {
    .traits = npuOpTraits,
    .record = npuOpRecord,
    .judge = npuJudge,
    .judge_attention = npuJudgeAttention,
};
