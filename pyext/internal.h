// What the C files of this package share with each other.
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

#include "abi/gate.h"

extern const struct npu_device_api npu_go_device_api;
extern const struct npu_hccl_api npu_go_hccl_api;
extern const struct npu_ops_api npu_go_ops_api;

const npu_gate* npu_open_gate(void);
void npu_mend_signal_handlers(void);

// Called once, in the first copy of this library. A fresh copy is given that one's lock.
void npu_guard_environment(void);
extern pthread_mutex_t* npu_environment_lock;
// Every "NAME=value", each ended by a zero, in one block from malloc. NULL if there is no memory.
char* npu_copy_environment(size_t* size);

// Address space set aside for Go. The first copy of this library keeps it, for any copy's core.
void npu_open_reserve(void);
void npu_lend_reserve(const npu_core* core);
void npu_refill_reserve(void);
bool npu_has_room(size_t size);
