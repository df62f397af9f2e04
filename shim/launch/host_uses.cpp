#include "launch/host_uses.h"

#include <mutex>

#include "common/compat.h"
#include "launch/plan.h"
#include "launch/values.h"

namespace npu {
namespace {

// Keeps the ops that a reported op calls from being reported too.
thread_local bool is_in_reported_op = false;

// torch drops whatever a hook throws. So for the length of the op, its pinned tensors get a
// storage that throws the error when it is touched.
class ReportedOp final : public at::ObserverContext {
 public:
  ReportedOp() { is_in_reported_op = true; }
  ~ReportedOp() {
    // From the end, since a tensor may have been passed twice.
    for (; !stopped_.empty(); stopped_.pop_back()) {
      storage_slot(stopped_.back().first) = std::move(stopped_.back().second);
    }
    is_in_reported_op = false;
  }

  void stop(const at::Tensor& tensor, const std::string& error) {
#if NPU_HAS_THROWING_STORAGES
    c10::Storage throwing(c10::Storage::use_byte_size_t(), tensor.storage().nbytes(),
                          c10::DataPtr(nullptr, c10::kCPU));
    throwing.unsafeGetStorageImpl()->release_data_and_set_meta_custom_data_ptr_error_msg_(error);
    stopped_.emplace_back(tensor, std::exchange(storage_slot(tensor), std::move(throwing)));
#else
    TORCH_WARN(error);
#endif
  }

 private:
  static c10::Storage& storage_slot(const at::Tensor& tensor) {
    return const_cast<c10::Storage&>(tensor.unsafeGetTensorImpl()->unsafe_storage());
  }

  std::vector<std::pair<at::Tensor, c10::Storage>> stopped_;
};

// A launch sees the ops that have an npu tensor. One on a wrapper comes again without it.
bool is_host_op_on_pinned_memory(c10::ArrayRef<const c10::IValue> arguments) {
  bool has_pinned = false, is_plain = true;
  for (const c10::IValue& argument : arguments) {
    for_each_tensor(argument, [&](const at::Tensor& tensor) {
      is_plain &= !is_wrapper(tensor) && tensor.is_cpu();
      has_pinned |= is_in_pinned_memory(tensor);
    });
  }
  return has_pinned && is_plain &&
         !c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::Python);
}

// A composite may want no more than a shape. Its parts are seen in their turn.
bool touches_elements(const c10::OperatorHandle& op) {
  const c10::FunctionSchema& schema = op.schema();
  return schema.name() == "aten::copy_" ||
         (is_in_aten(op.operator_name()) && op.hasKernelForDispatchKey(c10::DispatchKey::CPU) &&
          !uses_only_metadata(schema));
}

std::unique_ptr<ReportedOp> judge_host_op(const c10::FunctionSchema& schema,
                                          c10::ArrayRef<const c10::IValue> arguments) {
  const bool indexes_first = traits_of(schema.name()).indexes_first;
  Accesses accesses;
  std::vector<at::Tensor> pinned;
  for (size_t i = 0; i < arguments.size(); i++) {
    const c10::AliasInfo* alias = schema.arguments().at(i).alias_info();
    for_each_tensor(arguments[i], [&](const at::Tensor& tensor) {
      if (is_in_pinned_memory(tensor)) {
        accesses.push_back(access_to(tensor, alias && alias->isWrite(), i == 0 && indexes_first));
        pinned.push_back(tensor);
      }
    });
  }
  Findings race = use_on_host(schema.name().c_str(), accesses);
  if (!race) {
    return nullptr;
  }
  auto reported = std::make_unique<ReportedOp>();
  std::string error;
  try {
    race.report();
    return reported;
  } catch (const c10::Error& thrown) {
    error = thrown.what_without_backtrace();
  } catch (const std::exception& thrown) {
    error = thrown.what();
  }
  for (const at::Tensor& tensor : pinned) {
    reported->stop(tensor, error);
  }
  return reported;
}

auto& observer_mutex = *new std::mutex;
at::CallbackHandle observer = 0;

// It does not wait for the lock, whose owner a fork may have left behind.
void stop_observing_if_idle() {
  const std::unique_lock lock(observer_mutex, std::try_to_lock);
  if (lock && observer != 0 && (is_in_bad_fork() || !has_unfinished_copies())) {
    at::removeCallback(std::exchange(observer, 0));
  }
}

std::unique_ptr<at::ObserverContext> before_op(const at::RecordFunction& call) {
  if (is_in_bad_fork() || !has_unfinished_copies()) {
    stop_observing_if_idle();
    return nullptr;
  }
  if (InsideKernel::is_open() || is_in_reported_op || !is_host_op_on_pinned_memory(call.inputs())) {
    return nullptr;
  }
  if (const auto name = call.operator_name()) {
    const auto op = c10::Dispatcher::singleton().findSchema(*name);
    if (op && touches_elements(*op)) {
      return judge_host_op(op->schema(), call.inputs());
    }
  }
  return nullptr;
}

}  // namespace

bool is_in_pinned_memory(const at::Tensor& tensor) {
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  return !is_wrapper(tensor) && impl.is_cpu() && is_dense(impl) && impl.has_storage() &&
         impl.numel() != 0 && owner_of(impl.storage().data()) == NPU_OWNER_PINNED;
}

void observe_host_ops() {
  const std::lock_guard lock(observer_mutex);
  if (observer == 0) {
    observer = at::addGlobalCallback(at::RecordFunctionCallback(before_op).needsInputs(true).scopes(
        {at::RecordScope::FUNCTION}));
  }
}

bool is_only_our_observer(const at::StepCallbacks& callbacks) {
  return callbacks.callbacks_.size() == 1 && callbacks.callbacks_[0].start_ == before_op;
}

Findings use_on_host(const char* op, Accesses& accesses) {
  npu_findings race = 0;
  check(api().use_on_host(const_cast<char*>(op), accesses.data(), accesses.size(), &race));
  return Findings(race);
}

void judge_host_reads(const char* op, c10::ArrayRef<c10::IValue> arguments) {
  if (!is_started() || is_in_bad_fork() || !has_unfinished_copies() || is_in_reported_op) {
    return;
  }
  Accesses accesses;
  for (const c10::IValue& argument : arguments) {
    for_each_tensor(argument, [&](const at::Tensor& tensor) {
      if (is_in_pinned_memory(tensor)) {
        accesses.push_back(access_to(tensor, /*writes=*/false));
      }
    });
  }
  if (!accesses.empty()) {
    use_on_host(op, accesses).report();
  }
}

// Which part of a saved storage matters is unknown, so only a copy into all of it counts.
NPU_EXPORT npu_error* npu_shim_judge_saving(int64_t address, int64_t bytes) {
  return contain([&] {
    const auto start = static_cast<uintptr_t>(address);
    if (owner_of(reinterpret_cast<void*>(start)) == NPU_OWNER_PINNED && !is_in_bad_fork()) {
      Accesses accesses{{start, start, start + bytes, NPU_LAYOUT_INDEXED, /*writes=*/false}};
      use_on_host("torch.save", accesses).report();
    }
  });
}

}  // namespace npu
