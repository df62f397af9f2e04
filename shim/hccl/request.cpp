#include "hccl/request.h"

#include <ATen/ATen.h>
#include <c10/core/InferenceMode.h>

#include "common/compat.h"
#include "launch/record.h"
#include "runtime/inside_kernel.h"

namespace npu::hccl {
namespace {

npu_hccl_dtype to_abi(at::ScalarType dtype) {
  switch (dtype) {
      // clang-format off
    case at::kBool: return NPU_HCCL_BOOL;
    case at::kChar: return NPU_HCCL_INT8;
    case at::kShort: return NPU_HCCL_INT16;
    case at::kInt: return NPU_HCCL_INT32;
    case at::kLong: return NPU_HCCL_INT64;
    case at::kByte: return NPU_HCCL_UINT8;
#if !NPU_TORCH_2_0
    case at::kUInt16: return NPU_HCCL_UINT16;
    case at::kUInt32: return NPU_HCCL_UINT32;
    case at::kUInt64: return NPU_HCCL_UINT64;
    case at::kFloat8_e4m3fn: return NPU_HCCL_FLOAT8_E4M3;
    case at::kFloat8_e5m2: return NPU_HCCL_FLOAT8_E5M2;
#endif
    case at::kHalf: return NPU_HCCL_FLOAT16;
    case at::kBFloat16: return NPU_HCCL_BFLOAT16;
    case at::kFloat: return NPU_HCCL_FLOAT32;
    case at::kDouble: return NPU_HCCL_FLOAT64;
    case at::kComplexHalf: return NPU_HCCL_COMPLEX32;
    case at::kComplexFloat: return NPU_HCCL_COMPLEX64;
    case at::kComplexDouble: return NPU_HCCL_COMPLEX128;
    default: return NPU_HCCL_OPAQUE;
      // clang-format on
  }
}

npu_hccl_reduction to_abi(c10d::ReduceOp::RedOpType op) {
  using Op = c10d::ReduceOp;
  switch (op) {
      // clang-format off
    case Op::SUM: case Op::PREMUL_SUM: return NPU_HCCL_SUM;
    case Op::PRODUCT: return NPU_HCCL_PRODUCT;
    case Op::MIN: return NPU_HCCL_MIN;
    case Op::MAX: return NPU_HCCL_MAX;
    case Op::AVG: return NPU_HCCL_AVG;
    // clang-format on
    default:
      const char* name = op == Op::BAND   ? "BAND"
                         : op == Op::BOR  ? "BOR"
                         : op == Op::BXOR ? "BXOR"
                                          : "UNUSED";
      TORCH_CHECK(false, "Cannot use ReduceOp.", name,
                  " with HCCL; all_gather the tensors and combine them instead");
  }
}

// Whether the tensor's memory is its elements, in order.
bool is_plain(const at::Tensor& tensor) {
  return tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg() &&
         !tensor._is_zerotensor();
}

at::Tensor contiguous_like(const at::Tensor& tensor) {
  return at::empty(tensor.sizes(), tensor.options());
}

const OpRecord& record_of_collective(int32_t op, const char* name) {
  static std::atomic<const OpRecord*> records[NPU_HCCL_RECV + 1];
  if (records[op] == nullptr) {  // two threads may both ask, and get the same answer
    records[op] = new OpRecord(name, {"inputs", "outputs", "reduce_op"});
  }
  return *records[op];
}

}  // namespace

Request::Request(Group& group, Task& task, npu_hccl_op op, std::chrono::milliseconds timeout,
                 int64_t peer)
    : group_(group),
      task_(task),
      call_{
          .op = op, .card = -1, .peer = peer, .timeout_ms = std::max<int64_t>(0, timeout.count())} {
}

Request& Request::reduction(const c10d::ReduceOp& op) {
  call_.reduction = to_abi(op.op_);
  reduces_ = true;
  if (op.op_ == c10d::ReduceOp::PREMUL_SUM) {
    factor_ = static_cast<const c10d::NCCLPreMulSumSupplement*>(op.supplement_.get());
    TORCH_CHECK(factor_ != nullptr, "ReduceOp.PREMUL_SUM needs a factor");
  }
  return *this;
}

// Refusals have the vendor's type and opening words, which programs match. NCCL's types differ.
void Request::admit(const at::Tensor& tensor, Layout layout) {
  TORCH_CHECK(tensor.device().type() == c10::kPrivateUse1 && tensor.layout() == at::kStrided &&
                  !tensor.is_nested(),
              "Tensors must be NPU and dense, and hccl was given a ", tensor.layout(), " one on ",
              tensor.device());
  TORCH_CHECK(layout == Layout::kAny || tensor.is_contiguous() ||
                  tensor.is_contiguous(tensor.suggest_memory_format()),
              "Tensors must be contiguous; call .contiguous() first");
  TORCH_CHECK(task_.device < 0 || task_.device == tensor.get_device(),
              "Expected all tensors of an hccl call to be on the same device, but found npu:",
              int{task_.device}, " and ", tensor.device());
  TORCH_CHECK(!dtype_ || *dtype_ == tensor.scalar_type(),
              "Tensors must have identical type in an hccl call, but found ", *dtype_, " and ",
              tensor.scalar_type());
  task_.device = tensor.get_device();
  dtype_ = tensor.scalar_type();
}

void Request::add_buffer(const at::Tensor& tensor) {
  // FSDP frees a parameter by shrinking its storage.
  TORCH_CHECK(
      tensor.numel() == 0 || tensor.storage_offset() * tensor.itemsize() + tensor.nbytes() <=
                                 tensor.storage().nbytes(),
      "hccl was given a tensor whose storage has been freed or is too small for it");
  buffers_.push_back({tensor.data_ptr(), tensor.nbytes()});
  task_.held.hold(tensor.storage());
  last_rows_ = tensor.dim() > 0 ? tensor.size(0) : 1;
}

Request& Request::input(const at::Tensor& tensor, Layout layout) {
  admit(tensor, layout);
  ++call_.input_count;
  inputs_.push_back(tensor);
  task_.order.reads(tensor);
  if (is_plain(tensor) && factor_ == nullptr) {
    add_buffer(tensor);
    return *this;
  }
  group_.await_collectives();
  const c10::InferenceMode unrecorded;
  const InsideKernel part_of_the_call;
  const at::Tensor copy = contiguous_like(tensor).copy_(tensor);
  if (factor_ != nullptr) {
    TORCH_CHECK(tensor.is_floating_point(),
                "ReduceOp.PREMUL_SUM takes only floating-point tensors, not ",
                tensor.scalar_type());
    factor_->tensor_factor.defined() ? copy.mul_(factor_->tensor_factor.reshape({}))
                                     : copy.mul_(factor_->double_factor);
  }
  add_buffer(copy);
  return *this;
}

Request& Request::output(const at::Tensor& tensor, Layout layout) {
  admit(tensor, layout);
  ++call_.output_count;
  outputs_.push_back(tensor);
  task_.results.push_back(tensor);
  task_.order.writes(tensor);
  add_buffer(is_plain(tensor)
                 ? tensor
                 : task_.stand_ins.emplace_back(tensor, contiguous_like(tensor)).second);
  return *this;
}

Request& Request::result(const at::Tensor& tensor) {
  task_.results.push_back(tensor);
  return *this;
}

Request& Request::inputs(at::TensorList tensors) {
  for (const at::Tensor& tensor : tensors) {
    input(tensor, Layout::kAny);
  }
  return *this;
}

Request& Request::outputs(at::TensorList tensors) {
  for (const at::Tensor& tensor : tensors) {
    output(tensor, Layout::kAny);
  }
  return *this;
}

Request& Request::split(int64_t parts, at::IntArrayRef rows) {
  const npu_hccl_buffer whole = buffers_.pop_back_val();
  const size_t row_bytes = rows.empty() || whole.bytes == 0 ? 0 : whole.bytes / last_rows_;
  char* next = static_cast<char*>(whole.data);
  for (int64_t part = 0; part < parts; ++part) {
    buffers_.push_back({next, rows.empty() ? whole.bytes / parts : rows[part] * row_bytes});
    next += buffers_.back().bytes;
  }
  (call_.output_count == 0 ? call_.input_count : call_.output_count) += parts - 1;
  return *this;
}

void Request::judge(const char* op) const {
  if (!dtype_) {
    return;
  }
  const OpRecord& record = record_of_collective(call_.op, op);
  if (record->always_suspect || record.suspects_tensor(0, *dtype_)) {
    const auto reduction = reduces_ ? c10::IValue(int64_t{call_.reduction}) : c10::IValue();
    record.judge({at::TensorList(inputs_), at::TensorList(outputs_), reduction}).findings.report();
  }
}

npu_hccl_call& Request::call() {
  call_.dtype = dtype_ ? to_abi(*dtype_) : NPU_HCCL_OPAQUE;
  call_.buffers = buffers_.data();
  return call_;
}

}  // namespace npu::hccl
