// Asks Go how a card computes a call of scaled_dot_product_attention.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>

#include "abi/ops.h"
#include "launch/record.h"
#include "runtime/runtime.h"

namespace npu {

struct AttentionJudgement : Judgement {
  // `call` has all but the operands. The mask may be undefined.
  AttentionJudgement(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                     const at::Tensor& mask, npu_attention_call call) {
    Shape shapes[4];
    call.query = describe(query, shapes[0]);
    call.key = describe(key, shapes[1]);
    call.value = describe(value, shapes[2]);
    call.mask = describe(mask, shapes[3]);
    npu_judgement answer{};
    check(core().ops->judge_attention(&call, &path, &answer));
    findings = Findings(answer.findings);
    strict = answer.strict != 0;
  }

  uint8_t path = NPU_ATTENTION_NO_PATH;

 private:
  using Shape = c10::SmallVector<int64_t, 4>;

  // It adds no guard to a graph.
  static npu_attention_operand describe(const at::Tensor& tensor, Shape& shape) {
    if (!tensor.defined()) {
      return {};
    }
    for (const c10::SymInt& size : tensor.sym_sizes()) {
      shape.push_back(size.maybe_as_int().value_or(NPU_SYMBOLIC_SIZE));
    }
    return {shape.data(), static_cast<int32_t>(shape.size()),
            static_cast<uint8_t>(tensor.scalar_type()), true};
  }
};

}  // namespace npu
