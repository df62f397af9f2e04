// The part of a large table that an op's indices name. Only that part is worth widening.
#pragma once

#include <functional>
#include <optional>

#include "kernels/named_arguments.h"

namespace npu {

// Copies the named elements, and no others, between tensors of the table's shape.
using CopyIndexed = std::function<void(const at::Tensor& from, const at::Tensor& to)>;

// For a scatter into `self` in place. Empty if copying all of `self` is as cheap.
CopyIndexed copier_of_indexed(const NamedArguments& arguments);

// The rows of an embedding table that get a gradient.
struct UsedRows {
  at::Tensor rows;
  int64_t of_all;

  // The whole table's gradient, from that of these rows.
  at::Tensor spread(const at::Tensor& gradient, at::ScalarType type) const;
};

// Rewrites an embedding's backward pass as that of a table with only the used rows. Returns
// nothing, and changes nothing, if that table may be no smaller.
std::optional<UsedRows> keep_used_rows(const NamedArguments& arguments);

}  // namespace npu
