#include "device/twins.h"

#include <c10/core/CPUAllocator.h>

#include <cstring>

#include "common/compat.h"
#include "device/allocators.h"

namespace npu {
namespace {

using StoragePointer = c10::intrusive_ptr<c10::StorageImpl>;

StoragePointer pointer_to(const c10::Storage& storage) {
  return StoragePointer::reclaim_copy(storage.unsafeGetStorageImpl());
}

void end_borrow(void* storage) { StoragePointer::reclaim(static_cast<c10::StorageImpl*>(storage)); }

// Keeps the npu storage alive, in case a user's kernel keeps the twin. Asking
// for mutable data ends any copy-on-write sharing, which the twin would not see.
c10::DataPtr borrow(StoragePointer npu) {
  void* data = mutable_data_ptr(*npu).get();
  return {data, npu.release(), &end_borrow, c10::Device(c10::kCPU)};
}

// Memory of the device with the storage's content, which the storage gives up.
c10::DataPtr move_to(c10::Device device, c10::StorageImpl& storage) {
  c10::DataPtr memory = storage.set_data_ptr({nullptr, c10::Device(c10::kCPU)});
  memory.unsafe_set_device(device);
  return memory;
}

c10::DataPtr copy_to(c10::Device device, const c10::StorageImpl& storage) {
  c10::DataPtr memory = allocate_on(device.index(), storage.nbytes());
  if (storage.nbytes() != 0) {
    std::memcpy(memory.get(), storage.data(), storage.nbytes());
  }
  return memory;
}

bool same_geometry(const c10::TensorImpl& a, const c10::TensorImpl& b) {
  return a.sizes() == b.sizes() && a.strides() == b.strides() &&
         a.storage_offset() == b.storage_offset();
}

void copy_geometry(const c10::TensorImpl& from, c10::TensorImpl& to) {
  to.set_sizes_and_strides(from.sizes(), from.strides(), from.storage_offset());
}

// A tensor like `model` on another storage. Without the three bits, a kernel
// would read a null pointer, or values that were never conjugated or negated.
at::Tensor view_on(c10::Storage storage, c10::DispatchKey backend, const c10::TensorImpl& model) {
  constexpr c10::DispatchKeySet kLazyBits(
      {c10::DispatchKey::ZeroTensor, c10::DispatchKey::Conjugate, c10::DispatchKey::Negative});
  at::Tensor view = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(backend) | (model.key_set() & kLazyBits),
      model.dtype());
  copy_geometry(model, *view.unsafeGetTensorImpl());
  return view;
}

}  // namespace

at::Tensor Twins::twin_of(const at::Tensor& npu, bool is_written) {
  const c10::TensorImpl& impl = *npu.unsafeGetTensorImpl();
  const auto* known = tensors_.find(&impl);
  if (known == nullptr) {
    at::Tensor fresh = is_dense(impl) ? dense_twin_of(impl) : npu.cpu();
    if (impl.requires_grad()) {
      // Some kernels look, and save what their backward needs only then.
      fresh.set_requires_grad(true);
    }
    known = &tensors_.add(npu.getIntrusivePtr(), fresh.unsafeReleaseIntrusivePtr());
  }
  at::Tensor twin(known->cpu);
  if (is_written && !is_dense(impl)) {
    written_copies_.emplace_back(npu, twin);
  }
  return twin;
}

at::Tensor Twins::dense_twin_of(const c10::TensorImpl& impl) {
  const c10::Storage& storage = impl.storage();
  TORCH_CHECK(storage.nbytes() != 0 || impl.numel() == 0 || impl._is_zerotensor(),
              "An npu tensor of shape ", impl.sizes(),
              " is used while its storage is freed, as an FSDP parameter's is outside the "
              "forward and backward passes.");
  const auto* shared = storages_.find(storage.unsafeGetStorageImpl());
  if (shared == nullptr) {
    shared = &storages_.add(
        pointer_to(storage),
        c10::make_intrusive<c10::StorageImpl>(
            c10::StorageImpl::use_byte_size_t(), static_cast<int64_t>(storage.nbytes()),
            borrow(pointer_to(storage)), c10::GetCPUAllocator(), storage.resizable()));
  }
  return view_on(c10::Storage(shared->cpu), c10::DispatchKey::CPU, impl);
}

void Twins::write_back(c10::Device device) {
  for (const auto& [npu, cpu] : storages_) {
    if (cpu->data_ptr().get_deleter() != &end_borrow) {
      npu->set_data_ptr_noswap(was_steered(cpu->data_ptr()) ? move_to(device, *cpu)
                                                            : copy_to(device, *cpu));
      npu->set_nbytes(cpu->nbytes());
      cpu->set_data_ptr_noswap(borrow(npu));
    }
  }
  for (const auto& [npu, cpu] : tensors_) {
    if (!is_dense(*npu)) {
      continue;
    }
    const auto* storages = storages_.find(cpu->storage().unsafeGetStorageImpl());
    if (storages == nullptr || storages->npu.get() != npu->storage().unsafeGetStorageImpl()) {
      npu->set_storage_keep_dtype(adopt_storage(cpu->storage(), device));
    }
    if (!same_geometry(*cpu, *npu)) {
      copy_geometry(*cpu, *npu);
    }
    if (cpu->is_conj() != npu->is_conj()) {
      npu->_set_conj(cpu->is_conj());
    }
  }
  for (const auto& [npu, cpu] : written_copies_) {
    const at::Tensor result = cpu.to(npu.device());
    if (npu.is_sparse()) {
      npu.sparse_resize_and_clear_(result.sizes(), result.sparse_dim(), result.dense_dim());
    } else if (!npu.is_nested()) {
      npu.resize_as_sparse_(result);
    }
    npu.copy_(result);
  }
}

c10::Storage Twins::adopt_storage(const c10::Storage& cpu, c10::Device device) {
  c10::StorageImpl& impl = *cpu.unsafeGetStorageImpl();
  const auto* known = storages_.find(&impl);
  if (known == nullptr) {
    // Somebody else holds it, or it is not our memory: leave it, and take a copy.
    known =
        &storages_.add(c10::make_intrusive<c10::StorageImpl>(
                           c10::StorageImpl::use_byte_size_t(), static_cast<int64_t>(impl.nbytes()),
                           copy_to(device, impl), device_allocator(), /*resizable=*/true),
                       pointer_to(cpu));
  }
  return c10::Storage(known->npu);
}

at::Tensor Twins::adopt(at::Tensor result, c10::Device device) {
  if (!result.defined() || is_npu(result)) {
    return result;
  }
  c10::TensorImpl& impl = *result.unsafeGetTensorImpl();
  if (const auto* known = tensors_.find(&impl)) {
    return at::Tensor(known->npu);
  }
  if (!is_dense(impl)) {
    return result.to(device);
  }
  const c10::Storage& storage = impl.storage();
  if (result.use_count() > 1 || storage.use_count() > 1 || !was_steered(storage.data_ptr())) {
    return view_on(adopt_storage(storage, device), c10::DispatchKey::PrivateUse1, impl);
  }
  // Nobody else has seen this tensor, so it can simply change its device.
  mutable_data_ptr(*storage.unsafeGetStorageImpl()).unsafe_set_device(device);
  storage.unsafeGetStorageImpl()->set_allocator(device_allocator());
  impl._change_backend_component_keys(device);
  impl.set_storage_keep_dtype(storage);
  return result;
}

}  // namespace npu
