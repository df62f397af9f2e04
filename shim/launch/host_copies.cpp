#include "launch/host_copies.h"

#include "launch/host_uses.h"
#include "launch/values.h"
#include "runtime/findings.h"

namespace npu {
namespace {

// aclnnCast has no complex32 and no floats of 8 bits.
bool is_cast_on_card(const at::Tensor& tensor) {
  return tensor.scalar_type() != at::kComplexHalf &&
         !(tensor.is_floating_point() && tensor.element_size() == 1);
}

}  // namespace

HostCopy::HostCopy(c10::ArrayRef<c10::IValue> arguments)
    : is_to_host_(arguments[0].toTensor().is_cpu()),
      on_host_(arguments[is_to_host_ ? 0 : 1].toTensor()) {
  const at::Tensor &target = arguments[0].toTensor(), &source = arguments[1].toTensor();
  const bool non_blocking = arguments[2].toBool();
  if (!on_host_.is_cpu()) {
    route_ = Route::kNone;
    return;
  }
  const bool is_pinned = is_in_pinned_memory(on_host_);
  const bool is_used_in_place =
      is_pinned && on_host_.is_contiguous() && on_host_.numel() == target.numel() &&
      (target.dtype() == source.dtype() ||
       (non_blocking && is_cast_on_card(target) && is_cast_on_card(source)));
  if (is_used_in_place && non_blocking) {
    route_ = Route::kQueued;
  } else {
    route_ = is_used_in_place || is_to_host_ ? Route::kAfterWait : Route::kStaged;
  }
}

void HostCopy::name_target(Accesses& on_card) const {
  if (route_ == Route::kQueued && is_to_host_) {
    for (npu_access& read : on_card) {
      read.feeds = reinterpret_cast<uintptr_t>(on_host_.storage().data());
    }
  }
}

void HostCopy::order(const char* op, c10::DeviceIndex device) const {
  if (route_ == Route::kQueued) {
    npu_access access = access_to(on_host_, is_to_host_);
    npu_findings race = 0;
    check(api().copy(const_cast<char*>(op), current_stream(device), &access, &race));
    observe_host_ops();
    Findings(race).report();
  } else if (route_ != Route::kNone && has_unfinished_copies() && is_in_pinned_memory(on_host_)) {
    if (route_ == Route::kAfterWait) {
      host_waits_for(device);
    }
    Accesses accesses{access_to(on_host_, is_to_host_)};
    use_on_host(op, accesses).report();
  }
}

}  // namespace npu
