#include "abi/hccl.h"
#include "internal.h"

const npu_hccl_api npu_go_hccl_api = {0};
