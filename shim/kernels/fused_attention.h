// The kernel that scaled_dot_product_attention becomes on a card, and its gradient. It keeps what
// npu_fusion_attention keeps. It is an op of its own, in C++, since nearly every model calls it.
#pragma once

#include "kernels/attention_math.h"

namespace npu {

void register_fused_attention();

// The result is contiguous, or else laid out as the query is.
at::Tensor fused_attention(const Attention& attention, bool is_contiguous);

}  // namespace npu
