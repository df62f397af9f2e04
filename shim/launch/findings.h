// Tells the user of something that Ascend would treat otherwise: with a warning
// at the user's line, or in strict mode by throwing.
//
// Any thread may report, with or without the GIL. Reporting takes the GIL, so
// hold no lock that a thread with the GIL may wait for. It can throw in either
// mode, because the user may have turned warnings into errors.
#pragma once

#include <c10/core/ScalarType.h>

#include <string>

namespace npu {

// Kinds are named in npucore/findings. This form is for the ordering faults:
// "stream_race", "memory_reuse" and "unwaited_collective".
void report_finding(const std::string& kind, const std::string& message);

// This form is for a limit, which npucore/limits puts into words.
void report_limit(const std::string& kind, const std::string& op, const std::string& detail = "",
                  c10::ScalarType dtype = c10::ScalarType::Float);

}  // namespace npu
