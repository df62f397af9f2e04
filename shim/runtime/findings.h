// What Go has found in a call that Ascend would treat otherwise, on its way to the user.
#pragma once

#include <utility>

#include "abi/gate.h"

namespace npu {

class Findings {
 public:
  explicit Findings(npu_findings found = 0) : found_(found) {}
  Findings(Findings&& other) noexcept : found_(std::exchange(other.found_, 0)) {}
  Findings& operator=(Findings&& other) noexcept {
    std::swap(found_, other.found_);
    return *this;
  }
  ~Findings() {
    if (found_ != 0) {
      forget();
    }
  }

  explicit operator bool() const { return found_ != 0; }

  // Warns at the user's line, or in strict mode throws. Later calls do nothing.
  //
  // Any thread may report, with or without the GIL. Reporting takes the GIL, so
  // hold no lock that a thread with the GIL may wait for. It can throw in either
  // mode, because the user may have turned warnings into errors.
  void report() {
    if (found_ != 0) {
      Findings(std::move(*this)).tell_user();
    }
  }

 private:
  void tell_user() const;
  void forget() const noexcept;

  npu_findings found_;
};

}  // namespace npu
