// What the C files of this package share with each other.
#pragma once

#include <pthread.h>
#include <stddef.h>

#include "abi/gate.h"

extern const struct npu_device_api npu_go_device_api;
extern const struct npu_hccl_api npu_go_hccl_api;
extern const struct npu_limits_api npu_go_limits_api;

const npu_gate* npu_open_gate(void);
void npu_mend_signal_handlers(void);

// Called once, in the first copy of this library. A fresh copy is given that one's lock.
void npu_guard_environment(void);
extern pthread_mutex_t* npu_environment_lock;
// Every "NAME=value", each ended by a zero, in one block from malloc. NULL if there is no memory.
char* npu_copy_environment(size_t* size);
