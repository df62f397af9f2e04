// Just enough of CANN for the vendor's torch_npu to start two devices and copy
// bytes to and from them. It has no kernels and no collectives.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { DEVICES = 2, NO_CONTEXT = 107002 };

static _Thread_local int32_t current = -1;

static int new_block(void** block, size_t bytes) { return posix_memalign(block, 1 << 14, bytes); }

const char* aclrtGetSocName(void) { return "Ascend910B3"; }
int aclrtGetDeviceCount(uint32_t* count) { return *count = DEVICES, 0; }
int drvGetDevNum(uint32_t* count) { return *count = DEVICES, 0; }
int aclrtSetDevice(int32_t device) { return current = device, 0; }
int aclrtGetDevice(int32_t* device) { return *device = current, current < 0 ? NO_CONTEXT : 0; }
int aclrtGetCurrentContext(intptr_t* context) { return *context = current + 1, 0; }
int aclrtSetCurrentContext(intptr_t context) { return current = (int32_t)context - 1, 0; }

int aclrtGetMemInfo(int kind, size_t* available, size_t* total) {
  *available = *total = (size_t)1 << 30;
  return 0;
}

int aclrtMalloc(void** block, size_t bytes, int policy) { return new_block(block, bytes); }
int aclrtMallocAlign32(void** block, size_t bytes, int policy) { return new_block(block, bytes); }
int aclrtMallocHost(void** block, size_t bytes) { return new_block(block, bytes); }
int aclrtFree(void* block) { return free(block), 0; }
int aclrtFreeHost(void* block) { return free(block), 0; }

int aclrtMemcpy(void* to, size_t room, const void* from, size_t bytes, int kind) {
  return memcpy(to, from, bytes), 0;
}

int aclrtMemcpyAsync(void* to, size_t room, const void* from, size_t bytes, int kind,
                     void* stream) {
  return memcpy(to, from, bytes), 0;
}

int aclrtCreateStream(void** stream) { return new_block(stream, 1); }
int aclrtCreateStreamWithConfig(void** stream, uint32_t priority, uint32_t flags) {
  return new_block(stream, 1);
}
int aclrtSynchronizeDevice(void) { return 0; }
int aclrtSynchronizeStreamWithTimeout(void* stream, int32_t timeout) { return 0; }
int aclrtSetDeviceSatMode(int mode) { return 0; }
int aclrtSetOpExecuteTimeOut(uint32_t seconds) { return 0; }
int aclrtSetOpWaitTimeout(uint32_t seconds) { return 0; }
int aclrtSetStreamFailureMode(void* stream, uint64_t mode) { return 0; }
int aclrtSetStreamOverflowSwitch(void* stream, uint32_t on) { return 0; }
int aclrtCtxSetSysParamOpt(int option, int64_t value) { return 0; }
int aclSetCompileopt(int option, const char* value) { return 0; }
int aclrtGetSysParamOpt(int option, int64_t* value) { return *value = 0, 0; }
int aclrtSetSysParamOpt(int option, int64_t value) { return 0; }
int aclrtSynchronizeDeviceWithTimeout(int32_t timeout) { return 0; }
int aclrtDestroyStreamForce(void* stream) { return 0; }
