#include "launch/survey.h"

#include "launch/values.h"
#include "runtime/runtime.h"

namespace npu {

Survey::Survey(const Plan& plan, c10::ArrayRef<c10::IValue> arguments) {
  Suspicion suspicion(plan.record);
  bool has_device = false;
  const auto agree = [&](c10::Device found, size_t position) {
    if (!has_device) {
      device = found;
      has_device = true;
    } else if (C10_UNLIKELY(found != device)) {
      TORCH_CHECK(plan.crosses_devices,
                  "Expected all tensors to be on the same device, but found at least two devices, ",
                  device, " and ", found, "! (when checking argument ",
                  plan.schema.arguments()[position].name(), " of ", plan.schema.name(), ")");
      other_device = found.index();
    }
  };
  const auto mix = [&](uint32_t feature) { form = (form ^ feature) * 16777619; };

  for (size_t i = 0; i < arguments.size(); i++) {
    const c10::IValue& argument = arguments[i];
    const Plan::Role role = plan.roles[i];
    if (!argument.isTensor()) {
      suspicion.see_value(i, argument);
      mix(argument.isBool() ? 2 + argument.toBool() : argument.isNone());
      if (role == Plan::Role::kDevice && argument.isDevice() && !has_device &&
          argument.toDevice().type() == kDeviceType) {
        agree({kDeviceType, resolve(argument.toDevice().index())}, i);
      }
    }
    for_each_tensor(argument, [&](const at::Tensor& tensor) {
      const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
      const c10::ScalarType dtype = tensor.scalar_type();
      const c10::Device own = impl.device();
      const bool writes = role == Plan::Role::kWritten, is_scalar = impl.dim() == 0;
      const bool may_stay_on_cpu = role == Plan::Role::kReadFromAnyDevice || (!writes && is_scalar);
      if (plan.crosses_devices ? own.type() == kDeviceType : !(own.is_cpu() && may_stay_on_cpu)) {
        agree(own, i);
      }
      suspicion.see_dtype(i, dtype);
      has_doubles |= dtype == at::kDouble || dtype == at::kComplexDouble;
      if (own.is_cpu()) {
        (is_scalar ? has_host_scalar : has_host_tensor) = true;
      }
      if (!is_dense(impl)) {
        has_other_layout = true;
        return;
      }
      const bool is_contiguous = impl.is_contiguous(), is_empty = impl.numel() == 0;
      suspicion.see_layout(impl.dim(), is_contiguous, is_empty);
      mix(static_cast<uint32_t>(dtype) << 3 | is_contiguous << 2 | is_scalar << 1 | is_empty);
      if (writes || watching) {
        add_access(accesses, tensor, writes, i == 0 && plan.record->traits.indexes_first);
      }
      if (writes && !own.is_cpu() && impl.has_storage()) {
        written.push_back({tensor, impl.storage().data(), impl.numel()});
      }
    });
  }
  is_suspect = suspicion.is_aroused();
  if (plan.crosses_devices && !has_device) {
    device = {kDeviceType, current_device()};
  }
  // With no npu tensor, only an npu generator can have led the dispatcher here.
  TORCH_CHECK(device.type() == kDeviceType, "Expected a '", device.type(),
              "' device type for generator but found 'npu'");
}

}  // namespace npu
