#include "launch/downcasts.h"

#include <mutex>
#include <unordered_map>

#include "common/core.h"
#include "launch/values.h"
#include "runtime/autograd_threads.h"

namespace npu {
namespace {

using WeakStorage = c10::weak_intrusive_ptr<c10::StorageImpl>;

// A weak reference holds no data, and keeps its address from going to another storage.
struct DowncastStorages {
  std::mutex mutex;
  std::unordered_map<const c10::StorageImpl*, WeakStorage> marked;
  size_t sweep_at = 0;
};

// Never destroyed: tensors outlive static destructors.
auto& downcast_storages = *new DowncastStorages;

thread_local bool is_downcast_lent = false;

bool is_double_width(c10::ScalarType dtype) {
  return dtype == at::kDouble || dtype == at::kComplexDouble;
}

c10::StorageImpl* storage_of(const at::Tensor& tensor) {
  return tensor.has_storage() && !is_wrapper(tensor) ? tensor.storage().unsafeGetStorageImpl()
                                                     : nullptr;
}

}  // namespace

void mark_downcast(const at::Tensor& tensor) {
  c10::StorageImpl* storage = storage_of(tensor);
  if (storage == nullptr) {
    return;
  }
  auto& [mutex, marked, sweep_at] = downcast_storages;
  const std::lock_guard lock(mutex);
  if (marked.size() >= sweep_at) {
    for (auto entry = marked.begin(); entry != marked.end();) {
      entry = entry->second.expired() ? marked.erase(entry) : std::next(entry);
    }
    sweep_at = 2 * marked.size() + 64;
  }
  marked.emplace(storage, c10::intrusive_ptr<c10::StorageImpl>::reclaim_copy(storage));
  has_downcasts.store(true, std::memory_order_relaxed);
}

bool is_downcast(const at::Tensor& tensor) {
  if (!has_downcasts.load(std::memory_order_relaxed)) {
    return false;
  }
  const std::lock_guard lock(downcast_storages.mutex);
  return downcast_storages.marked.count(storage_of(tensor)) != 0;
}

// For torch_npu_go/_builtin/bridge/shim.py.
NPU_EXPORT int npu_shim_is_downcast(c10::TensorImpl* tensor) {
  return is_downcast(at::Tensor(
      c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>::reclaim_copy(tensor)));
}

c10::ScalarType dtype_on_card(const at::Tensor& tensor) {
  const c10::ScalarType dtype = tensor.scalar_type();
  if (!is_double_width(dtype) || !is_downcast(tensor)) {
    return dtype;
  }
  return dtype == at::kDouble ? at::kFloat : at::kComplexFloat;
}

at::Tensor marked_like(const at::Tensor& model, at::Tensor fresh) {
  if (is_double_width(fresh.scalar_type()) && is_downcast(model)) {
    mark_downcast(fresh);
  }
  return fresh;
}

LentDowncast::LentDowncast(c10::ArrayRef<c10::IValue> arguments) : outer_(is_downcast_lent) {
  for (const c10::IValue& argument : arguments) {
    for_each_tensor(argument, [](const at::Tensor& tensor) {
      is_downcast_lent |= is_double_width(tensor.scalar_type()) && is_downcast(tensor);
    });
  }
}

LentDowncast::~LentDowncast() { is_downcast_lent = outer_; }

void mark_if_dtype_is_lent(const at::Tensor& fresh) {
  if (has_downcasts.load(std::memory_order_relaxed) && is_double_width(fresh.scalar_type()) &&
      (is_downcast_lent || is_in_backward())) {
    mark_downcast(fresh);
  }
}

Lineage::Lineage(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments)
    : schema_(schema) {
  const bool is_copy = schema.name() == "aten::copy_";
  // A storage is copied as bytes.
  const auto has_bytes = [&](size_t i) {
    return arguments[i].toTensor().scalar_type() == at::kByte;
  };
  const bool copies_bytes = is_copy && has_bytes(0) && has_bytes(1);
  bool is_promoted = false;
  for (size_t i = 0; i < arguments.size(); i++) {
    for_each_tensor(arguments[i], [&](const at::Tensor& tensor) {
      if (!copies_bytes && !is_double_width(tensor.scalar_type())) {
        return;
      }
      if (schema.arguments()[i].is_out() || (is_copy && i == 0)) {
        overwritten_.push_back(tensor);
      } else if (is_downcast(tensor)) {
        is_downcast_ = true;
      } else {
        is_promoted |= tensor.dim() > 0;  // a scalar does not promote the tensors beside it
      }
    });
  }
  is_downcast_ &= !is_promoted;
}

void Lineage::pass_on(c10::ArrayRef<c10::IValue> results) const {
  if (!is_downcast_) {
    return;
  }
  for (const at::Tensor& tensor : overwritten_) {
    if (storage_of(tensor) && tensor.nbytes() == tensor.storage().nbytes()) {
      mark_downcast(tensor);
    }
  }
  for (size_t i = 0; i < results.size(); i++) {
    for_each_tensor(results[i], [&](const at::Tensor& tensor) {
      if (schema_.returns()[i].alias_info() == nullptr && is_double_width(tensor.scalar_type())) {
        mark_downcast(tensor);
      }
    });
  }
}

}  // namespace npu
