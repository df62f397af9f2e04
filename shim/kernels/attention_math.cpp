#include "common/compat.h"

#if !NPU_TORCH_2_0
#include <ATen/ops/_safe_softmax.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu_backward.h>
#include <ATen/ops/_softmax_backward_data.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/zeros.h>

#include <cmath>
#include <functional>
#include <string_view>

#include "kernels/attention_math.h"

namespace npu {
namespace {

at::Tensor in_float32(const at::Tensor& tensor) {
  const at::Tensor wide = tensor.to(at::kFloat);
  return wide.stride(-1) == 1 ? wide : wide.clone(at::MemoryFormat::Contiguous);
}

at::Tensor with_heads(const at::Tensor& shared, int64_t heads) {
  return shared.size(1) == heads ? shared : shared.repeat_interleave(heads / shared.size(1), 1);
}

at::Tensor pooled_to_heads(const at::Tensor& grad, int64_t heads) {
  return grad.size(1) == heads ? grad : grad.unflatten(1, {heads, -1}).sum(2);
}

at::Tensor with_head_size(const at::Tensor& tensor, int64_t size) {
  const int64_t own = tensor.size(3);
  return own == size  ? tensor
         : own > size ? tensor.narrow(3, 0, size)
                      : at::constant_pad_nd(tensor, {0, size - own});
}

// Gives every operand the query's heads, unless the code that follows shares them itself.
void prepare_operands(Attention& a, bool shares_heads) {
  const int64_t heads = shares_heads ? a.key.size(1) : a.query.size(1);
  a.query = in_float32(a.query);
  a.key = with_heads(in_float32(a.key), heads);
  a.value = with_heads(in_float32(a.value), heads);
  if (a.is_causal) {
    a.hidden.reset();
  }
  while (a.hidden.defined() && a.hidden.dim() < 4) {
    a.hidden = a.hidden.unsqueeze(0);
  }
}

// PyTorch's flash kernel knows no dropout, wants one head size, and adds its mask.
struct FlashOperands {
  explicit FlashOperands(Attention a) : size(std::max(a.query.size(3), a.value.size(3))) {
    prepare_operands(a, NPU_CPU_FLASH_SHARES_HEADS);
    query = with_head_size(a.query, size);
    key = with_head_size(a.key, size);
    value = with_head_size(a.value, size);
    if (a.hidden.defined()) {
      bias = at::zeros(a.hidden.sizes(), query.options()).masked_fill_(a.hidden, -INFINITY);
    }
  }

  const int64_t size;
  at::Tensor query, key, value;
  std::optional<at::Tensor> bias;
};

// Takes the queries some rows at a time, so that memory grows linearly. Both passes draw for
// the same blocks in the same order, and so drop the same weights.
class ScoreBlocks {
 public:
  explicit ScoreBlocks(Attention attention) : a_(std::move(attention)) {
    prepare_operands(a_, /*shares_heads=*/false);
    a_.query = a_.query.mul(a_.scale).contiguous();
    a_.key = a_.key.contiguous();
    a_.value = a_.value.contiguous();
    if (a_.seed.defined()) {
      const at::Tensor seed = a_.seed.cpu().contiguous();
      state_ = std::hash<std::string_view>()(
          {static_cast<const char*>(seed.const_data_ptr()), seed.nbytes()});
    }
  }

  at::Tensor attend() {
    const at::Tensor out =
        at::empty({a_.query.size(0), a_.query.size(1), a_.query.size(2), a_.value.size(3)},
                  a_.query.options());
    while (advance()) {
      of_rows(out).copy_(dropped(weights(), draw()).matmul(of_keys(a_.value)));
    }
    return out;
  }

  AttentionGradients gradients(const at::Tensor& grad) {
    const auto zeros = [](const at::Tensor& like) {
      return at::zeros(like.sizes(), like.options());
    };
    const at::Tensor query = zeros(a_.query), key = zeros(a_.key), value = zeros(a_.value);
    while (advance()) {
      const at::Tensor block = weights(), factors = draw(), of_out = of_rows(grad);
      const at::Tensor of_weights = dropped(of_out.matmul(of_keys(a_.value).mT()), factors);
      const at::Tensor of_scores = at::_softmax_backward_data(of_weights, block, -1, at::kFloat);
      of_rows(query).add_(of_scores.matmul(of_keys(a_.key)), a_.scale);
      of_keys(key).add_(of_scores.mT().matmul(of_rows(a_.query)));
      of_keys(value).add_(dropped(block, factors).mT().matmul(of_out));
    }
    return {query, key, value};
  }

 private:
  static constexpr int64_t kBlockScores = 1 << 19, kFewestRows = 32;

  bool advance() {
    const int64_t scores_in_row = a_.query.size(0) * a_.query.size(1) * a_.key.size(2);
    first_row_ += rows_;
    rows_ = std::min(a_.query.size(2) - first_row_,
                     std::max(kFewestRows, kBlockScores / std::max<int64_t>(scores_in_row, 1)));
    keys_ = a_.is_causal ? std::min(a_.key.size(2), first_row_ + rows_) : a_.key.size(2);
    return rows_ > 0;
  }

  at::Tensor of_rows(const at::Tensor& tensor) const { return tensor.narrow(2, first_row_, rows_); }
  at::Tensor of_keys(const at::Tensor& tensor) const { return tensor.narrow(2, 0, keys_); }

  at::Tensor weights() const {
    const at::Tensor scores = of_rows(a_.query).matmul(of_keys(a_.key).mT());
    if (a_.hidden.defined()) {
      scores.masked_fill_(a_.hidden.size(2) == 1 ? a_.hidden : of_rows(a_.hidden), -INFINITY);
      return at::_safe_softmax(scores, -1);
    }
    if (a_.is_causal) {
      const at::Tensor all = at::ones({rows_, keys_}, scores.options().dtype(at::kBool));
      scores.masked_fill_(all.triu(first_row_ + 1), -INFINITY);
    }
    return scores.softmax(-1);
  }

  // What dropout multiplies each weight by. PyTorch's generator would cost more than the products.
  at::Tensor draw() {
    if (!a_.seed.defined()) {
      return {};
    }
    const at::Tensor factors =
        at::empty({a_.query.size(0), a_.query.size(1), rows_, keys_}, at::kFloat);
    const auto least_kept = static_cast<uint64_t>(std::ldexp(a_.dropout, 64));
    const float factor_for[] = {0, static_cast<float>(1 / (1 - a_.dropout))};
    float* const first = factors.mutable_data_ptr<float>();
    std::generate_n(first, factors.numel(), [&] { return factor_for[split_mix() >= least_kept]; });
    return factors.to(a_.query.device());
  }

  uint64_t split_mix() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  static at::Tensor dropped(const at::Tensor& block, const at::Tensor& factors) {
    return factors.defined() ? block.mul(factors) : block;
  }

  Attention a_;
  int64_t first_row_ = 0, rows_ = 0, keys_ = 0;
  uint64_t state_ = 0;
};

}  // namespace

Attended attend(Attention a) {
  if (a.seed.defined()) {
    return {ScoreBlocks(std::move(a)).attend(), {}};
  }
  const FlashOperands flash(a);
  const auto [out, logsumexp] = at::_scaled_dot_product_flash_attention_for_cpu(
      flash.query, flash.key, flash.value, 0, a.is_causal, flash.bias, a.scale);
  return {with_head_size(out, a.value.size(3)), logsumexp};
}

AttentionGradients attention_gradients(Attention a, const Attended& attended,
                                       const at::Tensor& grad) {
  if (a.seed.defined()) {
    return attention_gradients_in_parts(std::move(a), grad);
  }
  const FlashOperands flash(a);
  const auto [query, key, value] = at::_scaled_dot_product_flash_attention_for_cpu_backward(
      with_head_size(in_float32(grad), flash.size), flash.query, flash.key, flash.value,
      with_head_size(in_float32(attended.out), flash.size), attended.logsumexp, 0, a.is_causal,
      flash.bias, a.scale);
  const int64_t size = a.query.size(3), heads = a.key.size(1);
  return {with_head_size(query, size), pooled_to_heads(with_head_size(key, size), heads),
          pooled_to_heads(with_head_size(value, a.value.size(3)), heads)};
}

AttentionGradients attention_gradients_in_parts(Attention a, const at::Tensor& grad) {
  const int64_t heads = a.key.size(1);
  const auto [query, key, value] = ScoreBlocks(std::move(a)).gradients(in_float32(grad));
  return {query, pooled_to_heads(key, heads), pooled_to_heads(value, heads)};
}

}  // namespace npu
#endif
