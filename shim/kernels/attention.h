#pragma once

namespace npu {

// Replaces scaled_dot_product_attention, as the vendor does on every torch but 2.0.
void register_attention();

}  // namespace npu
