// The one way into Go, for Python and for shim alike.
//
// A Go runtime does not survive fork: the child has its heap and none of its
// threads. So nobody links against Go's exports or keeps a table between
// calls. They ask the gate, which gives a forked child a runtime of its own.
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// Mirrors npucore/errkind.Kind.
typedef enum npu_error_kind {
  NPU_ERROR_RUNTIME,
  NPU_ERROR_VALUE,
  NPU_ERROR_OUT_OF_MEMORY,
  NPU_ERROR_UNSUPPORTED,
  NPU_ERROR_DISTRIBUTED,
} npu_error_kind;

// A function that can fail returns NULL or an error. The error and its message
// are one block from malloc, which the caller frees.
typedef struct npu_error {
  int32_t kind;
  const char* message;
} npu_error;

npu_error* npu_error_new(int32_t kind, const char* message);

// What Go has found in one call, or 0 for nothing. Only Go can look inside.
// The receiver reports it or not, and then gives it to forget_findings.
typedef uintptr_t npu_findings;

// What one Go runtime offers. No function here needs or takes the GIL.
typedef struct npu_core {
  // Runs a function registered with `expose`. Arguments and result are JSON;
  // the caller frees the result.
  npu_error* (*call)(char* name, char* arguments, char** result);
  const struct npu_device_api* device;
  const struct npu_hccl_api* hccl;
  const struct npu_ops_api* ops;
} npu_core;

typedef struct npu_gate {
  // Gives this process's runtime, loading a fresh one in a forked child.
  npu_error* (*enter)(const npu_core** core);
  // Changes at every fork. A pointer or handle from Go is dead in any other
  // generation than its own: drop it without telling Go.
  uint64_t (*generation)(void);
} npu_gate;

#ifdef __cplusplus
}
#endif
