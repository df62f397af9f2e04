#include "launch/ordering.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <string_view>
#include <unordered_set>

#include "kernels/twins.h"
#include "launch/accesses.h"
#include "launch/values.h"

namespace npu {
namespace {

// Prefixes of the ops that touch only the elements which an index or a mask selects.
constexpr std::string_view kIndexingOps[] = {
    "aten::index",          "aten::_index_put", "aten::_unsafe_index", "aten::scatter",
    "aten::gather",         "aten::take",       "aten::put",           "aten::embedding",
    "aten::_embedding_bag", "aten::masked_",
};

bool is_watching() { return __atomic_load_n(&signals().watching, __ATOMIC_RELAXED) != 0; }
uint32_t wait_count() { return __atomic_load_n(&signals().waits, __ATOMIC_RELAXED); }

void queue_op(const char* op, npu_stream stream, Accesses& accesses) {
  if (!accesses.empty()) {
    npu_race race{};
    check(api().use(const_cast<char*>(op), stream, accesses.data(), accesses.size(), &race));
    report_race(race);
  }
}

// A thread's latest writes while nobody was watching. The first op on a second
// stream usually wants a tensor that was made just before, so Go hears of them then.
class UnwatchedWrites {
 public:
  void add(const char* op, c10::DeviceIndex device, const npu_access& access) noexcept {
    entries_[count_++ % kKept] = {access, op, wait_count(), device};
  }

  // Earlier writes to this address were to another tensor.
  void add_allocation(const void* memory) noexcept {
    add(nullptr, 0, {reinterpret_cast<uintptr_t>(memory)});
  }

  void replay() const {
    const uint32_t waits = wait_count();
    for (size_t i = count_ - std::min(count_, kKept); i < count_; i++) {
      const Entry& entry = entries_[i % kKept];
      if (entry.op != nullptr && entry.waits == waits && !is_reallocated_after(i)) {
        Accesses accesses{entry.access};
        queue_op(entry.op, {entry.device, 0}, accesses);
      }
    }
  }

 private:
  struct Entry {
    npu_access access;
    const char* op;  // null for an allocation
    uint32_t waits;
    c10::DeviceIndex device;
  };

  bool is_reallocated_after(size_t position) const {
    const uintptr_t buffer = entries_[position % kKept].access.buffer;
    for (size_t i = position + 1; i < count_; i++) {
      if (entries_[i % kKept].op == nullptr && entries_[i % kKept].access.buffer == buffer) {
        return true;
      }
    }
    return false;
  }

  static constexpr size_t kKept = 128;
  Entry entries_[kKept];
  size_t count_;
};

thread_local UnwatchedWrites unwatched_writes;
thread_local int unordered_scopes = 0;

// Gives Go the accesses if it is watching. If not, they must all be writes.
void submit_accesses(bool watching, const char* op, c10::DeviceIndex device, Accesses& accesses) {
  if (watching) {
    return queue_op(op, current_stream(device), accesses);
  }
  for (const npu_access& access : accesses) {
    unwatched_writes.add(op, device, access);
  }
}

void host_waits_for(c10::DeviceIndex device) {
  if (is_watching()) {
    check(api().synchronize_stream(current_stream(device)));
  } else {
    __atomic_fetch_add(&signals().waits, 1, __ATOMIC_RELAXED);
  }
}

void order_device_after(c10::DeviceIndex later, c10::DeviceIndex earlier) {
  uint64_t event = 0;
  check(api().record_event(&event, current_stream(earlier)));
  check(api().wait_event(event, current_stream(later)));
  check(api().destroy_event(event));
}

// Go keeps an op's name, which may be longer than its library keeps the op.
const char* immortal_copy(const std::string& name) {
  static auto* const names = new std::unordered_set<std::string>;
  static auto* const mutex = new std::mutex;
  const std::lock_guard lock(*mutex);
  return names->insert(name).first->c_str();
}

bool indexes_first_argument(const std::string& name) {
  return std::any_of(std::begin(kIndexingOps), std::end(kIndexingOps),
                     [&](std::string_view prefix) { return name.rfind(prefix, 0) == 0; });
}

bool makes_host_wait(const c10::OperatorHandle& op) {
  // Indexing waits only when it is given a mask, which `before` can see.
  return op.hasTag(at::Tag::data_dependent_output) ||
         (op.hasTag(at::Tag::dynamic_output_shape) && op.schema().name() != "aten::index");
}

// A card first fetches a mask's true positions, or an argument that is on the host.
bool needs_round_trip(const at::Tensor& tensor, bool is_index) {
  const bool is_mask = tensor.scalar_type() == at::kBool || tensor.scalar_type() == at::kByte;
  return (is_index && is_mask) || (tensor.is_cpu() && tensor.dim() > 0);
}

}  // namespace

OpOrdering::OpOrdering(const c10::OperatorHandle& op)
    : schema_(op.schema()),
      name_(immortal_copy(schema_.name())),
      indexes_first_(indexes_first_argument(schema_.name())),
      waits_(makes_host_wait(op)) {}

void OpOrdering::before(c10::DeviceIndex device, c10::ArrayRef<c10::IValue> arguments) const {
  const bool watching = is_watching();
  Accesses accesses;
  bool waits_first = false;
  for (size_t i = 0; i < arguments.size(); i++) {
    for_each_tensor(arguments[i], [&](const at::Tensor& tensor) {
      const c10::AliasInfo* alias = schema_.arguments()[i].alias_info();
      const bool writes = alias != nullptr && alias->isWrite();
      if (writes || watching) {
        add_access(accesses, tensor, writes, indexes_first_ && i == 0);
      }
      waits_first |= needs_round_trip(tensor, indexes_first_ && arguments[i].isList());
    });
  }
  if (waits_first) {
    host_waits_for(device);
  }
  submit_accesses(watching, name_, device, accesses);
}

void OpOrdering::after(c10::DeviceIndex device, c10::ArrayRef<c10::IValue> results) const {
  Accesses accesses;
  for (size_t i = 0; i < results.size(); i++) {
    if (schema_.returns()[i].alias_info() == nullptr) {
      for_each_tensor(results[i], [&](const at::Tensor& tensor) {
        // Some ops hand back an argument without declaring it.
        if (tensor.use_count() == 1 && tensor.has_storage() && tensor.storage().use_count() == 1) {
          add_access(accesses, tensor, /*writes=*/true);
        }
      });
    }
  }
  submit_accesses(is_watching(), name_, device, accesses);
  if (waits_) {
    host_waits_for(device);
  }
}

UnorderedCopies::UnorderedCopies() { unordered_scopes++; }
UnorderedCopies::~UnorderedCopies() { unordered_scopes--; }

void order_copy(const at::Tensor& target, const at::Tensor& source, bool non_blocking) {
  if (unordered_scopes > 0 || target.is_same(source) || !(is_npu(source) || is_npu(target))) {
    return;
  }
  const bool watching = is_watching();
  const c10::DeviceIndex device = (is_npu(target) ? target : source).device().index();
  Accesses accesses;
  add_access(accesses, target, /*writes=*/true);
  if (watching) {
    add_access(accesses, source, /*writes=*/false);
  }
  // Between two devices, each one's stream waits for the other's.
  const bool joins_devices = watching && is_npu(source) && source.device().index() != device;
  if (joins_devices) {
    order_device_after(device, source.device().index());
  }
  submit_accesses(watching, "aten::copy_", device, accesses);
  if (joins_devices) {
    order_device_after(source.device().index(), device);
  }
  const bool to_pageable = target.is_cpu() && owner_of(target.storage().data()) != NPU_OWNER_PINNED;
  if (to_pageable || (!non_blocking && is_npu(target) != is_npu(source))) {
    host_waits_for(device);
  }
}

void order_allocation(const void* memory) noexcept { unwatched_writes.add_allocation(memory); }

void order_stream_switch(npu_stream stream) {
  static std::atomic<bool> has_switched{false};
  if (stream.id > 0 && !has_switched.load(std::memory_order_relaxed)) {
    check(api().watch_streams());
    if (!has_switched.exchange(true)) {
      unwatched_writes.replay();
    }
  }
}

}  // namespace npu
