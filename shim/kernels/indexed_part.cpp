#include "kernels/indexed_part.h"

#include <ATen/ops/_unique.h>
#include <ATen/ops/zeros.h>

#include "common/compat.h"
#include "launch/values.h"
#include "runtime/inside_kernel.h"

namespace npu {
namespace {

// An element costs about this many times more to reach by its index than in a plain copy.
constexpr int64_t kCostOfIndexing = 8;

using IndexList = c10::List<Optional<at::Tensor>>;

// What the op changes, as in `self[indices]`.
IndexList indices_into_self(const NamedArguments& arguments) {
  if (const c10::IValue* indices = arguments.find("indices")) {
    return indices->to<IndexList>();
  }
  IndexList indices;
  if (const at::Tensor sparse = arguments.tensor("other"); sparse.defined()) {
    for (const at::Tensor& along_one_dim : sparse._indices().unbind()) {
      indices.push_back(along_one_dim);
    }
  } else {
    indices.resize(
        c10::maybe_wrap_dim(arguments.find("dim")->toInt(), arguments[0].toTensor().dim()));
    indices.push_back(arguments.tensor("index"));
  }
  return indices;
}

}  // namespace

CopyIndexed copier_of_indexed(const NamedArguments& arguments) {
  int64_t updates = 0;
  for (size_t i = 1; i < arguments.size(); i++) {
    for_each_tensor(arguments[i], [&](const at::Tensor& tensor) {
      updates = std::max(updates, (tensor.is_sparse() ? tensor._values() : tensor).numel());
    });
  }
  if (updates >= arguments[0].toTensor().numel() / kCostOfIndexing) {
    return nullptr;
  }
  if (const at::Tensor flat = arguments.tensor("index"); flat.defined() && !arguments.find("dim")) {
    return [flat](const at::Tensor& from, const at::Tensor& to) {
      to.put_(flat, from.take(flat).to(to.scalar_type()));
    };
  }
  return [indices = indices_into_self(arguments)](const at::Tensor& from, const at::Tensor& to) {
    at::Tensor(to).index_put_(indices, from.index(indices).to(to.scalar_type()));
  };
}

at::Tensor UsedRows::spread(const at::Tensor& gradient, at::ScalarType type) const {
  const at::Tensor whole = at::zeros({of_all, gradient.size(1)}, type);
  const InsideKernel::Allocating scratch(InsideKernel::Purpose::kScratch);
  return whole.index_copy_(0, rows, gradient.to(type));
}

std::optional<UsedRows> keep_used_rows(const NamedArguments& arguments) {
  constexpr int64_t kMaxMode = 2;  // whose rows are named by another argument
  const c10::IValue* mode = arguments.find("mode");
  const at::Tensor indices = arguments.tensor("indices");
  const int64_t all = arguments.find("num_weights")->toInt();
  if ((mode && mode->toInt() == kMaxMode) || indices.numel() == 0 || indices.numel() >= all ||
      (indices.scalar_type() != at::kLong && indices.scalar_type() != at::kInt)) {
    return std::nullopt;
  }
  const auto [rows, renumbered] =
      at::_unique(indices.to(at::kLong), /*sorted=*/true, /*return_inverse=*/true);
  const int64_t* first = rows.data_ptr<int64_t>();
  const int64_t* end = first + rows.numel();
  if (*first < 0 || end[-1] >= all) {
    return std::nullopt;
  }
  c10::IValue& padding = *arguments.find("padding_idx");
  const int64_t* padding_row = std::find(first, end, padding.toInt());
  padding = static_cast<int64_t>(padding_row == end ? -1 : padding_row - first);
  *arguments.find("indices") = renumbered.to(indices.scalar_type());
  *arguments.find("num_weights") = rows.numel();
  return UsedRows{rows, all};
}

}  // namespace npu
