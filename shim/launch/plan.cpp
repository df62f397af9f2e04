#include "launch/plan.h"

#include <algorithm>
#include <string_view>

#include "kernels/twins.h"
#include "launch/values.h"
#include "runtime/runtime.h"

namespace npu {
namespace {

// native_dropout is here so that it draws from the npu's generator.
constexpr std::string_view kDenseOpsWithoutTwins[] = {
    "aten::resize_",
    "aten::set_",
    "aten::is_set_to",
    "aten::native_dropout",
};

// What a sparse or nested twin is itself made and written back with, and the
// nested layout, which is always on the CPU.
constexpr std::string_view kLayoutOpsWithoutTwins[] = {
    "aten::copy_",
    "aten::copy_sparse_to_sparse_",
    "aten::clone",
    "aten::resize_as_sparse_",
    "aten::_nested_tensor_size",
    "aten::_nested_tensor_strides",
    "aten::_nested_tensor_storage_offsets",
};

template <size_t kCount>
bool is_listed(const std::string_view (&names)[kCount], const c10::FunctionSchema& schema) {
  return std::count(names, names + kCount, schema.name()) != 0;
}

bool is_in_aten(const c10::FunctionSchema& schema) { return schema.name().rfind("aten::", 0) == 0; }

bool mentions_tensor(const c10::Type& type) {
  const auto inner = type.containedTypes();
  return inner.empty() ? type.kind() == c10::TypeKind::TensorType : mentions_tensor(*inner[0]);
}

size_t count_tensors(const std::vector<c10::Argument>& arguments) {
  return std::count_if(arguments.begin(), arguments.end(), [](const c10::Argument& argument) {
    return mentions_tensor(*argument.type());
  });
}

bool is_optional(const c10::Type& type, c10::TypeKind kind) {
  const auto* optional = type.castRaw<c10::OptionalType>();
  return (optional ? optional->getElementType()->kind() : type.kind()) == kind;
}

Plan::Role role_of(const c10::FunctionSchema& schema, const c10::Argument& argument) {
  const c10::Type& type = *argument.type();
  if (is_optional(type, c10::TypeKind::GeneratorType)) {
    return Plan::Role::kGenerator;
  }
  if (is_optional(type, c10::TypeKind::DeviceObjType)) {
    return Plan::Role::kDevice;
  }
  const std::string& name = argument.name();
  // Older schemas do not say that rrelu writes its noise.
  const bool is_noise = name == "noise" && schema.name().rfind("aten::rrelu_with_noise", 0) == 0;
  if (is_noise || (argument.alias_info() && argument.alias_info()->isWrite())) {
    return Plan::Role::kWritten;
  }
  const bool is_index_list = name == "indices" && type.kind() == c10::TypeKind::ListType;
  const bool is_host_metadata =
      name == "input_lengths" || name == "target_lengths" || name == "cpu_nested_shape_example";
  // An op from outside aten checks its own arguments, as it does on CUDA.
  return is_index_list || is_host_metadata || !is_in_aten(schema) ? Plan::Role::kReadFromAnyDevice
                                                                  : Plan::Role::kRead;
}

}  // namespace

Plan::Plan(const c10::OperatorHandle& op) : schema(op.schema()), limits(schema), ordering(op) {
  for (const c10::Argument& argument : schema.arguments()) {
    roles.push_back(role_of(schema, argument));
  }
  is_aten = is_in_aten(schema);
}

bool needs_no_twins(const c10::FunctionSchema& schema, c10::DispatchKey cpu_key) {
  const auto& arguments = schema.arguments();
  const c10::AliasInfo* alias =
      schema.returns().empty() ? nullptr : schema.returns()[0].alias_info();
  if (alias && !alias->isWrite()) {
    return true;  // a view
  }
  if (cpu_key == c10::DispatchKey::CPU) {
    return is_listed(kDenseOpsWithoutTwins, schema);
  }
  const bool is_query = !schema.is_mutable() && count_tensors(schema.returns()) == 0;
  const bool edits_itself = schema.is_mutable() && count_tensors(arguments) == 1;
  const bool is_factory = std::any_of(arguments.begin(), arguments.end(), [](const auto& argument) {
    return is_optional(*argument.type(), c10::TypeKind::DeviceObjType);
  });
  return is_query || edits_itself || is_factory || is_listed(kLayoutOpsWithoutTwins, schema);
}

c10::Device common_device(const Plan& plan, c10::ArrayRef<c10::IValue> arguments) {
  std::optional<c10::Device> common;
  const auto agree = [&](c10::Device device, size_t position) {
    TORCH_CHECK(!common || *common == device,
                "Expected all tensors to be on the same device, but found at least two devices, ",
                *common, " and ", device, "! (when checking argument ",
                plan.schema.arguments()[position].name(), " of ", plan.schema.name(), ")");
    common = device;
  };
  for (size_t i = 0; i < arguments.size(); i++) {
    const Plan::Role role = plan.roles[i];
    if (role == Plan::Role::kDevice && arguments[i].isDevice() && !common) {
      const c10::Device device = arguments[i].toDevice();
      if (device.type() == kDeviceType) {
        agree({kDeviceType, resolve(device.index())}, i);
      }
    }
    for_each_tensor(arguments[i], [&](const at::Tensor& tensor) {
      const bool may_stay_on_cpu = role == Plan::Role::kReadFromAnyDevice ||
                                   (role == Plan::Role::kRead && tensor.dim() == 0);
      if (!tensor.is_cpu() || !may_stay_on_cpu) {
        agree(tensor.device(), i);
      }
    });
  }
  // With no npu tensor, only an npu generator can have led the dispatcher here.
  TORCH_CHECK(common && common->type() == kDeviceType, "Expected a '",
              common ? common->type() : c10::kCPU, "' device type for generator but found 'npu'");
  return *common;
}

}  // namespace npu
