// One call of scaled_dot_product_attention, and the way a card computes it: see
// npucore/limits.SDPA.
#pragma once

#include <stdint.h>

#define NPU_SYMBOLIC_SIZE (-1)

typedef enum npu_attention_path {
  NPU_ATTENTION_NO_PATH,
  NPU_ATTENTION_PLAIN,
  NPU_ATTENTION_FUSED,
  NPU_ATTENTION_FUSED_EXPANDING_MASK,
} npu_attention_path;

typedef struct npu_attention_operand {
  const int64_t* shape;
  int32_t rank;
  uint8_t dtype, given;
} npu_attention_operand;

typedef struct npu_attention_call {
  npu_attention_operand query, key, value, mask;
  double dropout;
  uint8_t is_causal, only_math, has_tangents, is_differentiated_again;
} npu_attention_call;
