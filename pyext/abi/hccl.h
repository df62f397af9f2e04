// The built-in hccl backend, as shim sees it.
#pragma once

#include "gate.h"

typedef struct npu_hccl_api {
  npu_error* (*destroy_group)(void* group);
} npu_hccl_api;
