// What c10d holds of a task.
#pragma once

#include <torch/csrc/distributed/c10d/Work.hpp>

#include "common/compat.h"
#include "hccl/group.h"

namespace npu::hccl {

class Work final : public c10d::Work {
 public:
  // The title is the profiler's name for the call, or null when nobody records.
  Work(std::shared_ptr<Group> group, std::shared_ptr<Task> task, int rank, c10d::OpType type,
       uint64_t sequence, const char* title)
      : c10d::Work(rank, type, title, title ? task->results : Optional<std::vector<at::Tensor>>()),
        group_(std::move(group)),
        task_(std::move(task)),
        sequence_(sequence) {}

  ~Work() override { group_->adopt(std::move(task_)); }

  bool wait(std::chrono::milliseconds timeout) override {
    if (!task_->in_block) {
      try {
        group_->wait(*task_, timeout);
      } catch (const c10::DistBackendError&) {
        if (task_->settled) {
          note_wait(*task_, /*by_host=*/true);
        }
        throw;
      }
      note_wait(*task_, /*by_host=*/timeout.count() > 0);
      if (recordFunctionEndCallback_) {
        finish();
      }
    }
    return true;
  }

  void synchronize() override { wait(kNoTimeout); }
  void blockCurrentStream() { wait(kNoTimeout); }  // only newer versions of torch have it
  bool isCompleted() override {
    if (task_->is_postponed) {
      group_->flush_block();
    }
    const bool has_ended = group_->poll(*task_);
    // A call that failed has no result, so its tensors stay off limits until wait says why.
    if (has_ended && !task_->error) {
      note_wait(*task_, /*by_host=*/true);
    }
    group_->report_hangs();
    return has_ended;
  }
  bool isSuccess() const override { return !exception(); }
  std::exception_ptr exception() const override { return task_->settled ? task_->error : nullptr; }
  void abort() override { group_->abort("aborted one of its calls"); }
  std::vector<at::Tensor> result() override { return task_->results; }
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override { return group_->future(task_); }
#if !NPU_TORCH_2_0
  c10::intrusive_ptr<c10::ivalue::Future> getFutureResult() override {
    return getFuture()->then(
        [](c10::ivalue::Future& ended) {
          using Result = c10d::WorkResult;
          return c10::IValue(
              static_cast<int64_t>(ended.hasError() ? Result::COMM_ERROR : Result::SUCCESS));
        },
        c10::IntType::get());
  }
#endif
  uint64_t getSequencenumber() const NPU_OVERRIDE_AFTER_2_0 { return sequence_; }

 private:
  const std::shared_ptr<Group> group_;
  std::shared_ptr<Task> task_;
  const uint64_t sequence_;
};

}  // namespace npu::hccl
