#include "launch/conversion.h"

namespace npu {
namespace {

struct WrittenCopy {
  at::Tensor given, converted;
};

// The copies are scratch, because a card would not need them.
std::vector<WrittenCopy> convert_arguments(const npu_conversion& conversion, const Plan& plan,
                                           c10::IValue* arguments) {
  const InsideKernel::Allocating scratch(InsideKernel::Purpose::kScratch);
  std::vector<WrittenCopy> written;
  for (size_t i = 0; i < plan.roles.size(); i++) {
    if ((conversion.changed >> i & 1) == 0) {
      continue;
    }
    const int64_t value = conversion.arguments[i];
    if (!arguments[i].isTensor()) {
      arguments[i] = arguments[i].isBool() ? c10::IValue(value != 0) : c10::IValue(value);
      continue;
    }
    const at::Tensor given = arguments[i].toTensor();
    arguments[i] = given.to(static_cast<at::ScalarType>(value));
    const bool is_written = plan.roles[i] == Plan::Role::kWritten || (conversion.updated >> i & 1);
    if (is_written && !given.is_same(arguments[i].toTensor())) {
      written.push_back({given, arguments[i].toTensor()});
    }
  }
  return written;
}

}  // namespace

void run_converted(const npu_conversion& conversion, const Plan& plan, torch::jit::Stack& stack,
                   c10::function_ref<void()> run) {
  const size_t first = stack.size() - plan.roles.size();
  const std::vector<WrittenCopy> written = convert_arguments(conversion, plan, &stack[first]);
  run();
  for (const auto& [given, converted] : written) {
    if (given.sizes() != converted.sizes()) {
      given.resize_(converted.sizes());
    }
    given.copy_(converted);
  }
  for (size_t i = 0; first + i < stack.size(); i++) {
    at::Tensor& result = stack[first + i].toTensor();
    for (const auto& [given, converted] : written) {
      result = result.is_same(converted) ? given : result;
    }
    if (i < conversion.result_count && result.defined() && !plan.schema.returns()[i].alias_info()) {
      result = result.to(static_cast<at::ScalarType>(conversion.results[i]));
    }
  }
}

}  // namespace npu
