#include "launch/record.h"

#include <c10/util/SmallVector.h>
#include <c10/util/StringUtil.h>

#include "launch/downcasts.h"
#include "launch/own_backward.h"
#include "launch/values.h"
#include "runtime/inside_kernel.h"
#include "runtime/runtime.h"

namespace npu {
namespace {

// A call as abi/ops.h lays it out. It points into the arguments.
class Description {
 public:
  explicit Description(c10::ArrayRef<c10::IValue> arguments) {
    for (const c10::IValue& argument : arguments) {
      add(argument);
    }
    // Only now have the lists stopped moving.
    const npu_tensor* tensor = tensors_.data();
    const int64_t* integer = integers_.data();
    for (npu_argument& argument : arguments_) {
      argument.tensors = std::exchange(tensor, tensor + argument.tensor_count);
      argument.integers = std::exchange(integer, integer + argument.integer_count);
    }
  }

  npu_argument* arguments() { return arguments_.data(); }

 private:
  void add(const c10::IValue& value) {
    npu_argument argument{};
    const size_t tensors_before = tensors_.size(), integers_before = integers_.size();
    for_each_tensor(value, [&](const at::Tensor& tensor) { add(tensor); });
    if (value.isIntList()) {
      for (const c10::IValue& element : value.toListRef()) {
        integers_.push_back(element.toInt());
      }
    } else if (value.isInt() || value.isBool()) {
      integers_.push_back(value.isInt() ? value.toInt() : value.toBool());
      argument.real = integers_.back();
    } else if (value.isDouble()) {
      argument.real = value.toDouble();
    } else if (value.isString()) {
      argument.text = value.toStringRef().data();
      argument.text_length = value.toStringRef().size();
    }
    argument.tensor_count = tensors_.size() - tensors_before;
    argument.integer_count = integers_.size() - integers_before;
    argument.given = value.isTensor() ? value.toTensor().defined() : !value.isNone();
    arguments_.push_back(argument);
  }

  void add(const at::Tensor& tensor) {
    npu_tensor& described = tensors_.emplace_back(npu_tensor{});
    described.dtype = static_cast<uint8_t>(dtype_on_card(tensor));
    described.on_card = is_on_card(tensor);
    if (described.on_card) {
      described.card = tensor.device().index();
      described.shape = tensor.sizes().data();
      described.strides = tensor.strides().data();
      described.rank = tensor.dim();
      if (tensor.has_storage()) {
        described.format = format_of(*tensor.storage().unsafeGetStorageImpl()).value_or(kFormatND);
        described.offset = tensor.storage_offset();
        described.stored = tensor.storage().nbytes() / tensor.element_size();
      }
    }
  }

  c10::SmallVector<npu_argument, 8> arguments_;
  c10::SmallVector<npu_tensor, 8> tensors_;
  c10::SmallVector<int64_t, 16> integers_;
};

}  // namespace

npu_op_traits traits_of(std::string op) {
  npu_op_traits traits{};
  check(core().ops->traits(op.data(), &traits));
  return traits;
}

OpRecord::OpRecord(const std::string& op, const std::vector<std::string>& arguments,
                   npu_op_schema schema)
    : suspects_(arguments.size()) {
  start();
  const std::string names = c10::Join(" ", arguments);
  schema.name = op.c_str();
  schema.arguments = names.c_str();
  record_.suspects = suspects_.data();
  check(core().ops->record(&schema, &record_));
}

Judgement OpRecord::judge(c10::ArrayRef<c10::IValue> arguments) const {
  TORCH_INTERNAL_ASSERT(arguments.size() == suspects_.size());
  npu_judgement answer{};
  check(core().ops->judge(record_.handle, Description(arguments).arguments(), &answer));
  Findings findings(answer.findings);
  if (findings && OwnBackward::is_running()) {
    findings = Findings();
  }
  return {std::move(findings),
          answer.strict != 0,
          answer.downcasts != 0,
          answer.overridden,
          *answer.override_text ? c10::IValue(std::string(answer.override_text)) : c10::IValue(),
          answer.conversion};
}

bool OpRecord::suspects(c10::ArrayRef<c10::IValue> arguments) const {
  Suspicion suspicion(*this);
  for (size_t i = 0; i < arguments.size(); i++) {
    suspicion.see_value(i, arguments[i]);
    for_each_tensor(arguments[i], [&](const at::Tensor& tensor) {
      suspicion.see_dtype(i, tensor.scalar_type());
      if (is_on_card(tensor)) {
        suspicion.see_layout(tensor.dim(), tensor.is_contiguous(), tensor.numel() == 0);
      }
    });
  }
  return suspicion.is_aroused();
}

Judgement OpRecord::judge_if_suspect(c10::ArrayRef<c10::IValue> arguments) const {
  return suspects(arguments) && !InsideKernel::is_open() ? judge(arguments) : Judgement();
}

}  // namespace npu
