// Which of PyTorch's CPU kernels are run in a wider type, and when.
#pragma once

#include "kernels/named_arguments.h"

namespace npu {

struct WidenedOp {
  enum class Kind : uint8_t {
    kPlain,
    kAlsoIntegers,       // which are computed in float64
    kNormForward,        // saves float32 statistics, and updates any running ones in place
    kNormBackward,       // its parameters and statistics may be float32, and their gradients too
    kScatter,            // changes the elements of `self` that its indices name
    kEmbeddingBackward,  // fills the rows of a table that its indices name
  };

  std::string_view name;  // covers every overload, and the in-place form
  Kind kind = Kind::kPlain;
  bool (*applies)(const NamedArguments&) = nullptr;  // always, if null
};

// Null if the op's kernel takes its arguments as they are.
const WidenedOp* find_widened_op(const c10::FunctionSchema& schema, c10::DispatchKey cpu_key);

}  // namespace npu
