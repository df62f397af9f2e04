// What the chip refuses. shim asks once, keeps the answer, and so enters Go
// again only to report a finding.
//
// A set of dtypes has bit n set for value n of c10::ScalarType.
#pragma once

#include "gate.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct npu_chip_limits {
  uint64_t refused_new;    // dtypes that no tensor can be made in
  uint64_t refused_casts;  // dtypes that nothing can be cast to or from
  int32_t strict;
} npu_chip_limits;

typedef struct npu_op_limits {
  uint64_t refused;    // dtypes
  uint64_t arguments;  // those whose dtype counts, one bit for each position
  int32_t falls_back;
} npu_op_limits;

// Ops have names such as "add_.Tensor". All but is_whole start the device.
typedef struct npu_limits_api {
  npu_error* (*of_chip)(npu_chip_limits* limits);
  // `arguments` holds the names in the op's schema, separated by spaces.
  npu_error* (*of_op)(char* op, char* arguments, npu_op_limits* limits);
  npu_error* (*of_collective)(char* collective, char* reduction, uint64_t* refused);
  // Whether Ascend has one kernel for the op, although PyTorch may compose it of others.
  npu_error* (*is_whole)(char* op, int32_t* whole);
} npu_limits_api;

#ifdef __cplusplus
}
#endif
