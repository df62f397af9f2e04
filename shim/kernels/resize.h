// Keeps a tensor's shape and its storage in step.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>
#include <ATen/core/stack.h>

#include <vector>

namespace npu {

// PyTorch's kernels for resize_ and set_ change the shape first and allocate
// second. If an exception ends this scope, their tensor is put back as it was.
class UndoFailedResize {
 public:
  // Does nothing for any other op.
  UndoFailedResize(const c10::FunctionSchema& schema, const torch::jit::Stack& stack);
  UndoFailedResize(const UndoFailedResize&) = delete;
  ~UndoFailedResize();

 private:
  struct Saved {
    at::Tensor tensor;
    c10::Storage storage;
    c10::DimVector sizes, strides;
    int64_t offset;
    std::vector<char> content;  // only where the kernel overwrites it
  };

  void save(const at::Tensor& dense, bool with_content);

  std::vector<Saved> saved_;
  int exceptions_ = 0;
};

// Throws if a dense tensor reaches past its storage, which resize_ on the
// storage may have shrunk under it.
void check_fits_storage(const c10::TensorImpl& tensor);

}  // namespace npu
