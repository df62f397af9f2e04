// When a call makes the host wait for its stream: see npucore/ops.Wait.
#pragma once

#include "launch/host_copies.h"
#include "launch/survey.h"

namespace npu {

struct HostWait {
  // As far as the arguments tell without a survey, which wrappers cannot have.
  HostWait(const Plan& plan, c10::ArrayRef<c10::IValue> arguments);
  HostWait(const Plan& plan, const Survey& survey, c10::ArrayRef<c10::IValue> arguments);

  // Warns or throws, as torch.npu.set_sync_debug_mode says.
  void show_to_user() const;

  bool ahead = false, behind = false;  // of the kernel
  bool is_doubtful;
  std::optional<HostCopy> copy;  // it points into the arguments
};

}  // namespace npu
