// What the C files of this package share with each other.
#pragma once

#include "abi/gate.h"

extern const struct npu_device_api npu_go_device_api;
extern const struct npu_hccl_api npu_go_hccl_api;
extern const struct npu_limits_api npu_go_limits_api;

const npu_gate* npu_open_gate(void);
void npu_mend_signal_handlers(void);
