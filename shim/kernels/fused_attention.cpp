#include "common/compat.h"

#if !NPU_TORCH_2_0
#include <ATen/ExpandUtils.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <torch/csrc/autograd/custom_function.h>

#include "kernels/attention_judgement.h"
#include "kernels/fused_attention.h"
#include "kernels/libraries.h"
#include "kernels/on_twins.h"
#include "launch/values.h"

namespace npu {
namespace fused_sdpa {

using at::Tensor;
using MaybeTensor = std::optional<Tensor>;
using ThreeTensors = std::tuple<Tensor, Tensor, Tensor>;

// _builtin/fused/sdpa.py names them too.
constexpr const char* kForward = "_torch_npu_go::scaled_dot_product_attention";
constexpr const char* kBackward = "_torch_npu_go::scaled_dot_product_attention_backward";
constexpr const char* kArguments =
    "Tensor query, Tensor key, Tensor value, Tensor? attn_mask, Tensor? seed, float dropout_p, "
    "bool is_causal, float scale";

// A card stores each row's largest score and its sum eight times over.
constexpr int64_t kCopies = 8;

Tensor empty_result(const Tensor& query, const Tensor& value, bool is_contiguous) {
  return is_contiguous ? at::empty_symint({query.sym_size(0), query.sym_size(1), query.sym_size(2),
                                           value.sym_size(3)},
                                          query.options())
                       : at::empty_like(query);
}

Tensor empty_statistic(const Tensor& query) {
  return at::empty_symint({query.sym_size(0), query.sym_size(1), query.sym_size(2), kCopies},
                          query.options().dtype(at::kFloat));
}

Tensor laid_out_like(const Tensor& result, const Tensor& like) {
  const bool is_so = result.dtype() == like.dtype() && result.strides() == like.strides() &&
                     like.is_non_overlapping_and_dense();
  return is_so ? result : at::empty_like(like).copy_(result);
}

// Go has not seen the sizes that were symbolic, and the CPU's flash kernel trusts them.
void check_sizes(const Attention& a) {
  const at::IntArrayRef query = a.query.sizes(), key = a.key.sizes(), value = a.value.sizes();
  TORCH_CHECK(query.size() == 4 && key.size() == 4 && value.size() == 4 && query[0] == key[0] &&
                  key[1] > 0 && query[1] % key[1] == 0 && query[3] == key[3] &&
                  key.slice(0, 3) == value.slice(0, 3),
              "scaled_dot_product_attention: the sizes do not fit: query is ", query, ", key ", key,
              " and value ", value);
  TORCH_CHECK(a.is_causal || !a.hidden.defined() ||
                  at::is_expandable_to(a.hidden.sizes(), {query[0], query[1], query[2], key[2]}),
              "scaled_dot_product_attention: attn_mask of shape ", a.hidden.sizes(),
              " does not cover the scores of query ", query, " and key ", key);
}

ThreeTensors forward_on_cpu(const Tensor& query, const Tensor& key, const Tensor& value,
                            const MaybeTensor& hidden, const MaybeTensor& seed, double dropout,
                            bool is_causal, double scale, bool is_contiguous) {
  const Attention a{query,   key,       value, hidden.value_or(Tensor()), seed.value_or(Tensor()),
                    dropout, is_causal, scale};
  check_sizes(a);
  const auto [out, logsumexp] = attend(a);
  // Softmax is the same with the log-sum-exp for the largest score, and 1 for the sum.
  const Tensor row_max = empty_statistic(query), row_sum = empty_statistic(query).fill_(1);
  logsumexp.defined() ? row_max.copy_(logsumexp.unsqueeze(3)) : row_max.zero_();
  const bool is_ready = out.dtype() == query.dtype() && out.is_contiguous();
  return {!is_contiguous ? laid_out_like(out, query)
          : is_ready     ? out
                         : empty_result(query, value, true).copy_(out),
          row_max, row_sum};
}

ThreeTensors forward_on_meta(const Tensor& query, const Tensor&, const Tensor& value,
                             const MaybeTensor&, const MaybeTensor&, double, bool, double,
                             bool is_contiguous) {
  return {empty_result(query, value, is_contiguous), empty_statistic(query),
          empty_statistic(query)};
}

ThreeTensors backward_on_cpu(const Tensor& query, const Tensor& key, const Tensor& value,
                             const MaybeTensor& hidden, const MaybeTensor& seed, double dropout,
                             bool is_causal, double scale, const Tensor& grad_out,
                             const Tensor& out, const Tensor& row_max, const Tensor& /*row_sum*/) {
  const Attention a{query,   key,       value, hidden.value_or(Tensor()), seed.value_or(Tensor()),
                    dropout, is_causal, scale};
  check_sizes(a);
  const AttentionGradients found = attention_gradients(a, {out, row_max.select(3, 0)}, grad_out);
  return {laid_out_like(found[0], query), laid_out_like(found[1], key),
          laid_out_like(found[2], value)};
}

ThreeTensors backward_on_meta(const Tensor& query, const Tensor& key, const Tensor& value,
                              const MaybeTensor&, const MaybeTensor&, double, bool, double,
                              const Tensor&, const Tensor&, const Tensor&, const Tensor&) {
  return {at::empty_like(query), at::empty_like(key), at::empty_like(value)};
}

template <typename Signature>
c10::TypedOperatorHandle<Signature> find(const char* name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<Signature>();
}

MaybeTensor maybe(const Tensor& tensor) { return tensor.defined() ? tensor : MaybeTensor(); }

// Each pass on a card makes the dropout's mask from the seed, a bit for each score, and frees it.
Tensor room_for_dropout(const Attention& a) {
  if (!a.seed.defined() || is_wrapper(a.query)) {
    return {};
  }
  const int64_t scores = a.query.numel() / a.query.size(3) * a.key.size(2);
  return at::empty({(scores + 127) / 128 * 16}, a.query.options().dtype(at::kByte));
}

// A card has no derivative of these gradients. That is told if a backward pass asks for one.
torch::autograd::variable_list differentiable_gradients(const Attention& a, const Tensor& grad) {
  const auto tell = [query = a.query.detach(), key = a.key.detach()](const Tensor&) {
    npu_attention_call call{};
    call.is_differentiated_again = true;
    AttentionJudgement(query, key, key, {}, call).findings.report();
  };
  torch::autograd::variable_list gradients;
  for (const Tensor& wide : attention_gradients_in_parts(a, grad)) {
    const Tensor& gradient = gradients.emplace_back(wide.to(a.query.scalar_type()));
    if (gradient.requires_grad()) {
      gradient.register_hook(tell);
    }
  }
  return gradients;
}

struct FlashAttention : torch::autograd::Function<FlashAttention> {
  static constexpr bool is_traceable = true;  // by compiled autograd

  static ThreeTensors launch(const Attention& a, bool is_contiguous) {
    static const auto op = find<decltype(forward_on_cpu)>(kForward);
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    const Tensor room = room_for_dropout(a);
    return op.call(a.query, a.key, a.value, maybe(a.hidden), maybe(a.seed), a.dropout, a.is_causal,
                   a.scale, is_contiguous);
  }

  static torch::autograd::variable_list forward(torch::autograd::AutogradContext* context,
                                                const Tensor& query, const Tensor& key,
                                                const Tensor& value, const Attention* a,
                                                bool is_contiguous) {
    const auto [out, row_max, row_sum] = launch(*a, is_contiguous);
    context->save_for_backward({query, key, value, a->hidden, a->seed, out, row_max, row_sum});
    context->saved_data = {
        {"dropout", a->dropout}, {"is_causal", a->is_causal}, {"scale", a->scale}};
    context->mark_non_differentiable({row_max, row_sum});
    context->set_materialize_grads(false);
    return {out, row_max, row_sum};
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 torch::autograd::variable_list grads) {
    static const auto op = find<decltype(backward_on_cpu)>(kBackward);
    enum { kQuery, kKey, kValue, kHidden, kSeed, kOut, kRowMax, kRowSum };
    const torch::autograd::variable_list saved = context->get_saved_variables();
    auto& constants = context->saved_data;
    const Attention a{saved[kQuery],
                      saved[kKey],
                      saved[kValue],
                      saved[kHidden],
                      saved[kSeed],
                      constants["dropout"].toDouble(),
                      constants["is_causal"].toBool(),
                      constants["scale"].toDouble()};
    torch::autograd::variable_list found;
    if (grads[0].defined() && at::GradMode::is_enabled()) {
      found = differentiable_gradients(a, grads[0]);
    } else if (grads[0].defined()) {
      const Tensor room = room_for_dropout(a);
      const auto [query, key, value] =
          op.call(a.query, a.key, a.value, maybe(a.hidden), maybe(a.seed), a.dropout, a.is_causal,
                  a.scale, grads[0], saved[kOut], saved[kRowMax], saved[kRowSum]);
      found = {query, key, value};
    }
    found.resize(5);
    return found;
  }
};

ThreeTensors record(const Attention& a, bool is_contiguous) {
  if (!at::GradMode::is_enabled()) {
    return FlashAttention::launch(a, is_contiguous);
  }
  const auto results = FlashAttention::apply(a.query, a.key, a.value, &a, is_contiguous);
  return {results[0], results[1], results[2]};
}

// For a graph that holds the op and is run again.
ThreeTensors forward_with_autograd(const Tensor& query, const Tensor& key, const Tensor& value,
                                   const MaybeTensor& hidden, const MaybeTensor& seed,
                                   double dropout, bool is_causal, double scale,
                                   bool is_contiguous) {
  return record({query, key, value, hidden.value_or(Tensor()), seed.value_or(Tensor()), dropout,
                 is_causal, scale},
                is_contiguous);
}

}  // namespace fused_sdpa

void register_fused_attention() {
  using namespace fused_sdpa;
  using c10::DispatchKey;
  constexpr const char* kNamespace = "_torch_npu_go";
  constexpr const char* kResults = ") -> (Tensor, Tensor, Tensor)";
  auto& schemas =
      *new torch::Library(torch::Library::FRAGMENT, kNamespace, std::nullopt, __FILE__, __LINE__);
  schemas.def(c10::str(kForward, "(", kArguments, ", bool is_contiguous", kResults).c_str());
  schemas.def(c10::str(kBackward, "(", kArguments,
                       ", Tensor grad_out, Tensor out, Tensor row_max, Tensor row_sum", kResults)
                  .c_str());
  library(kNamespace, DispatchKey::CPU)
      .impl(kForward, TORCH_FN(forward_on_cpu))
      .impl(kBackward, TORCH_FN(backward_on_cpu));
  library(kNamespace, DispatchKey::Meta)
      .impl(kForward, TORCH_FN(forward_on_meta))
      .impl(kBackward, TORCH_FN(backward_on_meta));
  library(kNamespace, DispatchKey::Autograd).impl(kForward, TORCH_FN(forward_with_autograd));
  for (const char* op : {kForward, kBackward}) {
    library(kNamespace, DispatchKey::PrivateUse1)
        .impl(op, kernel_with(on_twins(DispatchKey::CPU), {Plan::Expects::kNone}));
  }
}

at::Tensor fused_attention(const Attention& attention, bool is_contiguous) {
  return std::get<0>(fused_sdpa::record(attention, is_contiguous));
}

}  // namespace npu
#endif
