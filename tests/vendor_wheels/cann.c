// Just enough of CANN for the vendor's torch_npu to start two devices, copy bytes
// to and from them, and time events. It has no kernels and no collectives.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { DEVICES = 2, NO_CONTEXT = 107002, HCCL_NOT_SUPPORTED = 5 };

static _Thread_local int32_t current = -1;

static int new_block(void** block, size_t bytes) { return posix_memalign(block, 1 << 14, bytes); }

const char* aclrtGetSocName(void) { return "Ascend910B3"; }
int aclsysGetCANNVersion(int package, char* version) { return strcpy(version, "8.1.RC1"), 0; }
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
int aclrtStreamQuery(void* stream, int* status) { return *status = 0, 0; }
int aclrtDeviceCanAccessPeer(int32_t* can, int32_t device, int32_t peer) { return *can = 1, 0; }

// The cube cores, the vector cores and the bytes of L2 cache.
int aclGetDeviceCapability(uint32_t device, int kind, int64_t* value) {
  return *value = kind == 0 ? 20 : kind == 1 ? 40 : 192 << 20, 0;
}

int aclrtGetDeviceUtilizationRate(int32_t device, int32_t* rates) {
  return memset(rates, 0, 4 * sizeof *rates), 0;
}

// Expandable segments: the range is all there from the start, so mapping into it does nothing.
int aclrtReserveMemAddress(void** range, size_t bytes, size_t alignment, void* at, uint64_t flags) {
  const int kind = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  *range = mmap(NULL, bytes, PROT_READ | PROT_WRITE, kind, -1, 0);
  return *range == MAP_FAILED;
}
int aclrtMallocPhysical(void** pages, size_t bytes, const void* kind, uint64_t flags) {
  return new_block(pages, 1);
}
int aclrtFreePhysical(void* pages) { return free(pages), 0; }
int aclrtMapMem(void* at, size_t bytes, size_t offset, void* pages, uint64_t flags) { return 0; }
int aclrtUnmapMem(void* at) { return 0; }
int aclrtReleaseMemAddress(void* range) { return 0; }

// An event is the time, in milliseconds, at which it was recorded.
int aclrtCreateEventWithFlag(void** event, uint32_t flags) {
  return new_block(event, sizeof(double));
}
int aclrtCreateEventExWithFlag(void** event, uint32_t flags) {
  return new_block(event, sizeof(double));
}
int aclrtRecordEvent(double* event, void* stream) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return *event = now.tv_sec * 1e3 + now.tv_nsec / 1e6, 0;
}
int aclrtEventElapsedTime(float* elapsed, const double* start, const double* end) {
  return *elapsed = (float)(*end - *start), 0;
}
int aclrtQueryEventStatus(void* event, int* recorded) { return *recorded = 1, 0; }
int aclrtQueryEventWaitStatus(void* event, int* pending) { return *pending = 0, 0; }

// The profiler starts and stops, and records nothing of a card.
void* aclprofCreateConfig(void) { return &current; }
int aclprofDestroyConfig(void) { return 0; }
int aclprofSetConfig(void) { return 0; }
int aclprofInit(void) { return 0; }
int aclprofWarmup(void) { return 0; }
int aclprofStart(void) { return 0; }
int aclprofStop(void) { return 0; }
int aclprofFinalize(void) { return 0; }

// Any call that reaches HCCL fails, so none can pass by doing nothing.
int HcclGetRootInfo(void* info) { return HCCL_NOT_SUPPORTED; }
