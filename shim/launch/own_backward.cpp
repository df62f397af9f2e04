#include "launch/own_backward.h"

#include <ATen/SequenceNumber.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/function.h>

#include <map>
#include <mutex>

#include "launch/values.h"

namespace npu {
namespace {

// Each thread numbers its own nodes. Taking one thread's for another's can only hide a finding.
struct NodeRanges {
  static constexpr size_t kKept = 1 << 16;

  std::mutex mutex;
  std::map<uint64_t, uint64_t> first_by_last;
};

// Never destroyed: autograd's threads outlive static destructors.
auto& node_ranges = *new NodeRanges;

}  // namespace

void OwnBackward::open(c10::ArrayRef<c10::IValue> arguments) {
  first_node_ = at::sequence_number::peek();
  for (const c10::IValue& argument : arguments) {
    for_each_tensor(argument, [&](const at::Tensor& t) { has_nodes_ |= t.requires_grad(); });
  }
  has_nodes_ &= c10::GradMode::is_enabled();
  // An op with a derivative has had its one node made on the way here.
  if (c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::AutogradFunctionality) &&
      first_node_ > 0) {
    first_node_--;
  }
}

void OwnBackward::close() const {
  if (const uint64_t end = at::sequence_number::peek(); end > first_node_) {
    const std::lock_guard lock(node_ranges.mutex);
    auto& ranges = node_ranges.first_by_last;
    if (ranges.size() == NodeRanges::kKept) {
      ranges.erase(ranges.begin());
    }
    ranges[end - 1] = first_node_;
  }
}

bool OwnBackward::is_running() {
  const auto node = torch::autograd::get_current_node();
  if (!node) {
    return false;
  }
  const std::lock_guard lock(node_ranges.mutex);
  const auto range = node_ranges.first_by_last.lower_bound(node->sequence_nr());
  return range != node_ranges.first_by_last.end() && range->second <= node->sequence_nr();
}

}  // namespace npu
