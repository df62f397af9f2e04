// What each op is to the chip: see npucore/ops. shim asks once and keeps the
// record, and so enters Go again only for a call that the record's filter suspects.
//
// Ops have names such as "aten::add_.Tensor" and "hccl:all_reduce". A set of
// values has bit n set for value n, of c10::ScalarType or of any other enum.
#pragma once

#include <stddef.h>

#include "attention.h"
#include "gate.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum npu_autocast {
  NPU_AUTOCAST_UNCAST,
  NPU_AUTOCAST_LOW_PRECISION,
  NPU_AUTOCAST_FLOAT32,
  NPU_AUTOCAST_FLOAT32_RESULT,
  NPU_AUTOCAST_WIDEST,
  NPU_AUTOCAST_REFUSED,
} npu_autocast;

typedef enum npu_waits {
  NPU_WAITS_NEVER,
  NPU_WAITS_ALWAYS,
  NPU_WAITS_UNLESS_SIZED,
  NPU_WAITS_FOR_MASKS,
  NPU_WAITS_FOR_HOST_TENSORS,
  NPU_WAITS_FOR_HOST_COPIES,
} npu_waits;

typedef enum npu_oddity {
  NPU_ODDITY_MIXED_DTYPES = 1,
  NPU_ODDITY_STRIDED = 2,
  NPU_ODDITY_EMPTY = 4,
  NPU_ODDITY_TILED = 8,
} npu_oddity;

typedef struct npu_op_traits {
  uint8_t whole, whole_if_suspect, indexes_first, own_backward, autocast;
} npu_op_traits;

typedef struct npu_op_schema {
  const char* name;
  const char* arguments;  // their names, separated by spaces
  uint8_t reads_values, has_only_cpu_kernel, is_captured;
  uint8_t out_count;  // of the last arguments, which only receive results
} npu_op_schema;

typedef struct npu_op_record {
  uintptr_t handle;   // lasts as long as the process
  int64_t* launches;  // Go reads it, and the launch adds to it
  npu_op_traits traits;
  uint8_t waits, wait_is_doubtful;
  uint8_t contiguous_results;  // give them a card's strides
  int32_t wait_argument;       // its position, or -1
  // The filter. A call needs judging if any of these matches it.
  uint8_t always_suspect, suspect_oddities;
  uint64_t suspect_ranks;   // of any tensor
  uint64_t suspect_dtypes;  // of any tensor
  uint64_t* suspects;       // the caller's, with a set for each argument: its values or dtypes
} npu_op_record;

// See npucore/limits.Tensor and Argument.
typedef struct npu_tensor {
  const int64_t *shape, *strides;
  int64_t offset, stored;
  int32_t rank, format;
  uint8_t dtype, on_card, card;
} npu_tensor;

typedef struct npu_argument {
  uint8_t given;
  const npu_tensor* tensors;
  size_t tensor_count;
  const int64_t* integers;
  size_t integer_count;
  double real;
  const char* text;
  size_t text_length;
} npu_argument;

// See npucore/ops.Conversion. A set of arguments has bit n set for position n.
typedef struct npu_conversion {
  uint16_t changed, updated;
  int8_t arguments[16];
  uint8_t result_count;
  int8_t results[3];
} npu_conversion;

typedef struct npu_judgement {
  npu_conversion conversion;
  npu_findings findings;
  uint8_t strict;  // do as a card does, which stops before the kernel
  uint8_t downcasts;
  // In strict mode, the argument at this position becomes the text, if there is one.
  int32_t overridden;
  char override_text[16];
} npu_judgement;

// All but `traits` start the device.
typedef struct npu_ops_api {
  npu_error* (*traits)(char* op, npu_op_traits* traits);
  npu_error* (*record)(npu_op_schema* schema, npu_op_record* record);
  // Takes every argument of the record's schema, in order.
  npu_error* (*judge)(uintptr_t record, npu_argument* arguments, npu_judgement* judgement);
  npu_error* (*judge_attention)(npu_attention_call* call, uint8_t* path, npu_judgement* judgement);
} npu_ops_api;

#ifdef __cplusplus
}
#endif
