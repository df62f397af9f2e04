// The arithmetic of the fused attention, on [batch, heads, tokens, size] tensors.
#pragma once

#include <ATen/core/Tensor.h>

#include <array>

namespace npu {

struct Attention {
  at::Tensor query, key, value;  // the key's heads divide the query's
  at::Tensor hidden;             // true where a query does not see a key; may be undefined
  at::Tensor seed;               // its bits decide what is dropped; defined only with dropout
  double dropout;
  bool is_causal;  // and then `hidden` is not read
  double scale;
};

struct Attended {
  at::Tensor out;
  at::Tensor logsumexp;  // of each row; undefined with dropout, whose gradients do not need it
};

using AttentionGradients = std::array<at::Tensor, 3>;

// These take CPU tensors of any floating dtype, and give float32 in any layout.
Attended attend(Attention attention);
AttentionGradients attention_gradients(Attention attention, const Attended& attended,
                                       const at::Tensor& grad);

// Composed of ops that autograd can follow, on any device.
AttentionGradients attention_gradients_in_parts(Attention attention, const at::Tensor& grad);

}  // namespace npu
