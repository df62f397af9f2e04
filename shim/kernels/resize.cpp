#include "kernels/resize.h"

#include <ATen/SparseCsrTensorImpl.h>

#include <algorithm>
#include <exception>

#include "common/compat.h"

namespace npu {

UndoFailedResize::UndoFailedResize(const c10::FunctionSchema& schema,
                                   const torch::jit::Stack& stack) {
  const std::string& name = schema.name();
  if (name != "aten::resize_" && name != "aten::set_" && name != "aten::resize_as_sparse_") {
    return;
  }
  exceptions_ = std::uncaught_exceptions();
  const at::Tensor& self = stack[stack.size() - schema.arguments().size()].toTensor();
  // A compressed sparse tensor resizes three parts in turn. One in COO form
  // grows only its values, by a resize_ of their own.
  if (const auto* parts = dynamic_cast<at::SparseCsrTensorImpl*>(self.unsafeGetTensorImpl())) {
    save(parts->compressed_indices(), /*with_content=*/true);
    save(parts->plain_indices(), /*with_content=*/true);
    save(parts->values(), /*with_content=*/false);
  } else if (self.layout() == c10::kStrided) {
    save(self, /*with_content=*/false);
  }
}

void UndoFailedResize::save(const at::Tensor& dense, bool with_content) {
  const c10::Storage& storage = dense.storage();
  const auto* bytes = static_cast<const char*>(storage.data_ptr().get());
  saved_.push_back({dense, storage, c10::DimVector(dense.sizes()), c10::DimVector(dense.strides()),
                    dense.storage_offset(),
                    std::vector(bytes, bytes + (with_content ? storage.nbytes() : 0))});
}

UndoFailedResize::~UndoFailedResize() {
  if (saved_.empty() || std::uncaught_exceptions() == exceptions_) {
    return;
  }
  for (const Saved& old : saved_) {
    c10::TensorImpl& tensor = *old.tensor.unsafeGetTensorImpl();
    // The kernel could not change such a tensor either, and the setters would throw.
    if (!tensor.allow_tensor_metadata_change()) {
      continue;
    }
    tensor.set_storage_keep_dtype(old.storage);
    tensor.set_sizes_and_strides(old.sizes, old.strides, old.offset);
    if (!old.content.empty()) {  // a resize never shrinks a storage
      void* bytes = mutable_data_ptr(*old.storage.unsafeGetStorageImpl()).get();
      std::copy(old.content.begin(), old.content.end(), static_cast<char*>(bytes));
    }
  }
}

void check_fits_storage(const c10::TensorImpl& tensor) {
  const size_t dense_end = (tensor.storage_offset() + tensor.numel()) * tensor.itemsize();
  if (C10_LIKELY(tensor.is_contiguous() && dense_end <= tensor.storage().nbytes()) ||
      tensor.numel() == 0 || tensor._is_zerotensor()) {
    return;
  }
  const c10::IntArrayRef sizes = tensor.sizes(), strides = tensor.strides();
  int64_t last = tensor.storage_offset();
  for (size_t dim = 0; dim < sizes.size(); dim++) {
    last += (sizes[dim] - 1) * strides[dim];
  }
  const size_t needed = (last + 1) * tensor.itemsize(), held = tensor.storage().nbytes();
  TORCH_CHECK(held != 0, "An npu tensor of shape ", sizes,
              " is used while its storage is freed, as an FSDP parameter's is outside the "
              "forward and backward passes.");
  TORCH_CHECK(needed <= held, "An npu tensor of shape ", sizes,
              " is used while its storage is too small for it: it needs ", needed,
              " bytes, and the storage has been resized to ", held, ". Resize it back first.");
}

}  // namespace npu
