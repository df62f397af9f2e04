#include "launch/limits.h"

#include <map>
#include <string_view>

#include "kernels/twins.h"
#include "launch/findings.h"
#include "launch/values.h"
#include "runtime/runtime.h"

namespace npu {
namespace {

thread_local bool is_unjudged = false;

const npu_chip_limits& chip_limits() {
  static const npu_chip_limits limits = [] {
    npu_chip_limits answer;
    check(core().limits->of_chip(&answer));
    return answer;
  }();
  return limits;
}

bool holds(uint64_t dtypes, c10::ScalarType dtype) {
  return (dtypes >> static_cast<int>(dtype) & 1) != 0;
}

}  // namespace

bool set_unjudged(bool unjudged) noexcept { return std::exchange(is_unjudged, unjudged); }

std::string name_in_limits(const c10::OperatorName& op) {
  constexpr std::string_view kAten = "aten::";
  if (op.name.rfind(kAten, 0) != 0) {
    return "";
  }
  return op.name.substr(kAten.size()) + (op.overload_name.empty() ? "" : "." + op.overload_name);
}

bool is_judged(const at::Tensor& tensor) {
  return is_npu(tensor) && tensor.key_set().has(c10::DispatchKey::Dense) &&
         !tensor.key_set().has(c10::DispatchKey::Python);
}

OpLimits::OpLimits(const c10::FunctionSchema& schema) : schema_(schema) {
  std::string name = name_in_limits(schema.operator_name());
  if (name.empty()) {
    return;
  }
  std::string arguments;
  for (const c10::Argument& argument : schema.arguments()) {
    arguments += argument.name() + " ";
  }
  check(core().limits->of_op(name.data(), arguments.data(), &limits_));
}

std::optional<OpLimits::Breach> OpLimits::find(c10::ArrayRef<c10::IValue> arguments) const {
  if (limits_.falls_back) {
    return Breach{std::nullopt, c10::ScalarType::Float};
  }
  std::optional<Breach> breach;
  for (uint64_t rest = limits_.refused ? limits_.arguments : 0; rest && !breach; rest &= rest - 1) {
    const size_t position = __builtin_ctzll(rest);
    for_each_tensor(arguments[position], [&](const at::Tensor& tensor) {
      // Many kernels return at once for an empty tensor, before they check its dtype.
      if (holds(limits_.refused, tensor.scalar_type()) && is_judged(tensor) && tensor.numel() > 0) {
        breach = Breach{position, tensor.scalar_type()};
      }
    });
  }
  return breach;
}

std::optional<OpLimits::Breach> OpLimits::before(c10::ArrayRef<c10::IValue> arguments) const {
  const std::optional<Breach> breach = find(arguments);
  if (C10_LIKELY(!breach) || is_unjudged) {
    return std::nullopt;
  }
  if (!chip_limits().strict) {
    return breach;
  }
  report(*breach);
  return std::nullopt;
}

void OpLimits::report(const Breach& breach) const {
  const std::string name = name_in_limits(schema_.operator_name());
  if (breach.argument) {
    report_limit("dtype", name, schema_.arguments()[*breach.argument].name(), breach.dtype);
  } else {
    report_limit("cpu_fallback", name);
  }
}

void judge_new_tensor(c10::ScalarType dtype) {
  if (C10_UNLIKELY(holds(chip_limits().refused_new, dtype))) {
    report_limit("complex", "empty", "", dtype);
  }
}

void judge_memory_format(const char* op, Optional<c10::MemoryFormat> format) {
  const bool is_channels_last =
      format == c10::MemoryFormat::ChannelsLast || format == c10::MemoryFormat::ChannelsLast3d;
  if (C10_UNLIKELY(is_channels_last) && !is_unjudged) {
    report_limit("memory_format", op);
  }
}

void judge_copy(const at::Tensor& target, const at::Tensor& source) {
  const uint64_t refused = chip_limits().refused_casts;
  if (C10_LIKELY(refused == 0) || is_unjudged || !is_npu(target) ||
      target.scalar_type() == source.scalar_type()) {
    return;
  }
  if (holds(refused, target.scalar_type())) {
    report_limit("bfloat16", "cast", "out");
  } else if (holds(refused, source.scalar_type()) && is_npu(source)) {
    report_limit("bfloat16", "cast", "self");
  }
}

c10::ScalarType judge_cast_to_double() {
  if (is_unjudged) {
    return c10::ScalarType::Double;
  }
  report_limit("float64", "to");
  return chip_limits().strict ? c10::ScalarType::Float : c10::ScalarType::Double;
}

void judge_collective(const char* collective, const char* reduction, c10::ScalarType dtype) {
  thread_local std::map<std::pair<const char*, const char*>, uint64_t> answers;
  auto answer = answers.find({collective, reduction});
  if (answer == answers.end()) {
    uint64_t refused = 0;
    check(core().limits->of_collective(const_cast<char*>(collective), const_cast<char*>(reduction),
                                       &refused));
    answer = answers.insert({{collective, reduction}, refused}).first;
  }
  if (C10_UNLIKELY(holds(answer->second, dtype))) {
    report_limit("collective", collective, reduction, dtype);
  }
}

}  // namespace npu
