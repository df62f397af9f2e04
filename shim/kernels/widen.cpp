#include "kernels/widen.h"

#include <ATen/EmptyTensor.h>
#include <c10/core/CPUAllocator.h>

#include "kernels/indexed_part.h"
#include "kernels/widened_ops.h"
#include "launch/values.h"
#include "runtime/inside_kernel.h"

namespace npu {
namespace {

bool is_named(const c10::Argument& argument, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), argument.name()) != names.end();
}

// Integers and the like, which say where to compute. The kernel gets them as they are.
bool holds_positions(const c10::Argument& argument) {
  return is_named(argument, {"index", "indices", "target", "lengths", "offsets", "offset2bag",
                             "bag_size", "maximum_indices", "reserve"});
}

// These are float32 whatever the inputs are, or may be.
bool has_its_own_type(const c10::Argument& argument) {
  return is_named(argument, {"logsumexp", "attn_mask", "saved_norms"});
}

// A card saves these in float32 even where the parameters have 16 bits, but for a group norm.
bool is_norm_statistic(const c10::Argument& argument) {
  return is_named(argument, {"mean", "rstd", "save_mean", "save_invstd", "save_var"});
}

bool is_norm_parameter(const c10::Argument& argument) {
  return !is_named(argument, {"grad_out", "input"});
}

bool is_16_bit_float(at::ScalarType type) { return type == at::kHalf || type == at::kBFloat16; }

struct CallTypes {
  at::ScalarType narrow, wide;
  at::ScalarType of_later_results;  // those after the first
  bool is_sparse;
};

// None if the types are wide already. Nor if they are mixed: the kernel is left to refuse them.
std::optional<CallTypes> types_to_widen(const WidenedOp& op, const NamedArguments& arguments) {
  const c10::IValue* dtype = arguments.find("dtype");
  std::optional<at::ScalarType> narrow, parameters, statistics;
  if (dtype) {
    narrow = dtype->toScalarType();
  }
  bool is_sparse = false;
  for (size_t i = 0; i < arguments.size(); i++) {
    const c10::Argument& declared = arguments.declared(i);
    if (!arguments[i].isTensor() || !arguments[i].toTensor().defined() ||
        holds_positions(declared) || has_its_own_type(declared)) {
      continue;
    }
    const at::Tensor& tensor = arguments[i].toTensor();
    if (tensor.is_nested() || (tensor.layout() != at::kStrided &&
                               (!tensor.is_sparse() || declared.alias_info() != nullptr))) {
      return std::nullopt;
    }
    is_sparse |= tensor.is_sparse();
    if (i == 0 && dtype && !is_sparse) {
      continue;  // a reduction converts its input to `dtype`
    }
    const bool is_parameter =
        op.kind == WidenedOp::Kind::kNormBackward && is_norm_parameter(declared);
    std::optional<at::ScalarType>& shared =
        is_norm_statistic(declared) ? statistics : (is_parameter ? parameters : narrow);
    if (tensor.scalar_type() != shared.value_or(tensor.scalar_type())) {
      return std::nullopt;
    }
    shared = tensor.scalar_type();
    // Most calls are in float32, and leave here at their first argument.
    if (narrow == at::kFloat) {
      return std::nullopt;
    }
  }
  const auto fits = [&](auto type) { return !type || type == narrow || type == at::kFloat; };
  if (!narrow || !fits(parameters) || !fits(statistics)) {
    return std::nullopt;
  }
  if (is_16_bit_float(*narrow)) {
    const at::ScalarType later = op.kind == WidenedOp::Kind::kNormForward
                                     ? at::kFloat
                                     : parameters.value_or(statistics.value_or(*narrow));
    return CallTypes{*narrow, at::kFloat, later, is_sparse};
  }
  if (op.kind == WidenedOp::Kind::kAlsoIntegers &&
      c10::isIntegralType(*narrow, /*includeBool=*/false)) {
    return CallTypes{*narrow, at::kDouble, *narrow, is_sparse};
  }
  return std::nullopt;
}

// A group norm saves a mean that is rounded to 16 bits. The error is the same in every term of the
// backward pass's sums, and can outgrow them. So the mean is taken again, unless the caller has
// passed something other than the input's mean.
void refine_mean(const NamedArguments& wide) {
  const at::Tensor input = wide.tensor("input"), rounded = wide.tensor("mean");
  const int64_t count = rounded.defined() ? rounded.numel() : 0;
  if (count == 0 || input.numel() == 0 || input.numel() % count != 0) {
    return;
  }
  const at::Tensor exact = input.reshape({count, -1}).mean(1).view(rounded.sizes());
  constexpr double kBFloat16Eps = 1.0 / 128;
  *wide.find("mean") = exact.where(exact.isclose(rounded, kBFloat16Eps), rounded);
}

// One call's wide copies. They are scratch, because a card would not need them.
class WidenedCall {
 public:
  WidenedCall(const WidenedOp& op, const Plan& plan, CallTypes types)
      : kind_(op.kind), plan_(plan), types_(types) {}

  void run(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
    const size_t first = stack.size() - plan_.roles.size();
    {
      const InsideKernel::Allocating scratch(InsideKernel::Purpose::kScratch);
      widen(NamedArguments(plan_.schema, stack));
      const auto key = types_.is_sparse ? c10::DispatchKey::SparseCPU : c10::DispatchKey::CPU;
      op.redispatchBoxed(c10::DispatchKeySet(key), &stack);
    }
    const InsideKernel::Allocating results(InsideKernel::Purpose::kResults);
    for (const Written& argument : written_) {
      write_back(argument);
    }
    for (size_t i = first; i < stack.size(); i++) {
      replace_tensors(stack[i], [&](const at::Tensor& wide) { return narrow(wide, i - first); });
    }
  }

 private:
  struct Written {
    at::Tensor given, wide;
    CopyIndexed copy_indexed;  // if set, the rest of `wide` is never touched
  };

  void widen(const NamedArguments& arguments) {
    if (c10::IValue* dtype = arguments.find("dtype")) {
      arguments[0] = arguments[0].toTensor().to(types_.narrow);
      *dtype = types_.wide;
    }
    if (kind_ == WidenedOp::Kind::kEmbeddingBackward) {
      used_rows_ = keep_used_rows(arguments);
    }
    for (size_t i = 0; i < arguments.size(); i++) {
      const c10::Argument& declared = arguments.declared(i);
      if (!arguments[i].isTensor() || holds_positions(declared) ||
          !arguments[i].toTensor().defined() ||
          arguments[i].toTensor().scalar_type() != types_.narrow) {
        continue;
      }
      const at::Tensor given = arguments[i].toTensor();
      const bool is_written = plan_.roles[i] == Plan::Role::kWritten ||
                              (kind_ == WidenedOp::Kind::kNormForward &&
                               is_named(declared, {"running_mean", "running_var"}));
      if (is_written && i == 0 && kind_ == WidenedOp::Kind::kScatter && widen_indexed(arguments)) {
        continue;
      }
      arguments[i] = given.to(types_.wide);
      if (is_written) {
        written_.push_back({given, arguments[i].toTensor(), nullptr});
      }
    }
    if (kind_ == WidenedOp::Kind::kNormBackward && arguments.find("group") &&
        types_.of_later_results == types_.narrow) {
      refine_mean(arguments);
    }
  }

  // The wide copy is from malloc, so the system gives no memory to pages that are never touched.
  bool widen_indexed(const NamedArguments& arguments) {
    const at::Tensor given = arguments[0].toTensor();
    try {
      CopyIndexed copy = copier_of_indexed(arguments);
      if (!copy) {
        return false;
      }
      const at::Tensor wide =
          at::detail::empty_generic(given.sizes(), c10::GetDefaultCPUAllocator(),
                                    c10::DispatchKeySet(c10::DispatchKey::CPU), types_.wide, {});
      copy(given, wide);
      arguments[0] = wide;
      written_.push_back({given, wide, std::move(copy)});
      return true;
    } catch (const c10::Error&) {
      return false;  // the indices are bad, which the op itself will say in its own words
    }
  }

  void write_back(const Written& argument) const {
    const auto& [given, wide, copy_indexed] = argument;
    if (copy_indexed) {
      const InsideKernel::Allocating scratch(InsideKernel::Purpose::kScratch);
      return copy_indexed(wide, given);
    }
    if (given.sizes() != wide.sizes()) {
      given.resize_(wide.sizes());
      if (wide.is_non_overlapping_and_dense()) {
        given.as_strided_(wide.sizes(), wide.strides());
      }
    }
    given.copy_(wide);
  }

  at::Tensor narrow(const at::Tensor& result, size_t position) const {
    for (const Written& argument : written_) {
      if (result.is_same(argument.wide)) {
        return argument.given;
      }
    }
    if (result.scalar_type() != types_.wide || has_its_own_type(plan_.schema.returns()[position])) {
      return result;
    }
    const at::ScalarType type = position == 0 ? types_.narrow : types_.of_later_results;
    return used_rows_ ? used_rows_->spread(result, type) : result.to(type);
  }

  const WidenedOp::Kind kind_;
  const Plan& plan_;
  const CallTypes types_;
  c10::SmallVector<Written, 2> written_;
  std::optional<UsedRows> used_rows_;
};

}  // namespace

bool call_widened(const WidenedOp& widened, const c10::OperatorHandle& op, const Plan& plan,
                  torch::jit::Stack& stack) {
  const NamedArguments arguments(plan.schema, stack);
  if (widened.applies && !widened.applies(arguments)) {
    return false;
  }
  const std::optional<CallTypes> types = types_to_widen(widened, arguments);
  if (types) {
    WidenedCall(widened, plan, *types).run(op, stack);
  }
  return types.has_value();
}

}  // namespace npu
