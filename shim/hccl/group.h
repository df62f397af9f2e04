// A Go group, and the tasks that it has not finished. Every wait goes through here.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "abi/hccl.h"
#include "hccl/host.h"
#include "hccl/task.h"

namespace npu::hccl {

struct GroupOptions {
  c10::intrusive_ptr<c10d::Store> store;
  std::string name;
  int rank;
  std::vector<int64_t> members;  // each rank's number in the whole job
  std::vector<int64_t> cards;    // the physical card behind each device
  std::chrono::milliseconds timeout;
};

class Group : public std::enable_shared_from_this<Group> {
 public:
  using TaskPtr = std::shared_ptr<Task>;

  static std::shared_ptr<Group> create(const GroupOptions& options);
  // This process's groups that have not been closed.
  static std::vector<std::shared_ptr<Group>> all_open();
  static std::shared_ptr<Group> find_open(int64_t id);
  ~Group();

  int64_t id() const { return id_; }
  bool has_used(c10::DeviceIndex device) const { return used_devices_ >> device & 1; }
  // Throws once the group has failed or been closed.
  std::shared_ptr<Host> host() const;

  uint64_t post(npu_hccl_call& call, c10::DeviceIndex device);
  // Advances the task without blocking, and reports whether it has ended.
  bool poll(Task& task);
  // Blocks until the task has ended, and throws its error. Zero sets no limit.
  void wait(Task& task, std::chrono::milliseconds limit = {});
  c10::intrusive_ptr<c10::ivalue::Future> future(const TaskPtr& task);
  // Keeps the tensors of a task that nobody will wait for, until it ends.
  void adopt(TaskPtr task);
  // Runs before each launch.
  void prepare_launch(bool is_collective);
  void note_collective(const TaskPtr& task);
  // Waits for the collectives launched so far, whose results a copy is about to read.
  void await_collectives();
  // Blocks until no call is pending, and throws if one of them failed.
  void synchronize();

  void set_timeout(std::chrono::milliseconds timeout);
  void extend_timeout(std::chrono::milliseconds extra);
  bool has_failed() const;
  // The reason follows this rank's name in the peers' errors.
  void abort(const char* reason);
  // Gives pending calls a little time first, if asked to.
  void close(bool linger);

 private:
  explicit Group(const GroupOptions& options);

  bool is_inherited() const;
  const npu_hccl_api& go() const;
  bool advance(Task& task, std::chrono::milliseconds patience);
  void settle(Task& task, std::exception_ptr error);
  static void fulfil(Task& task);
  void heed_interrupts();
  bool drain(std::chrono::milliseconds patience);
  void reap_orphans();
  std::deque<TaskPtr>& promised_like(const Task& task);
  bool has_promises() const;
  void complete_futures();
  TaskPtr await_any(const std::vector<TaskPtr>& tasks) noexcept;
  void await_futures();
  void await_callbacks();

  const int64_t id_;
  const uint64_t generation_;
  const std::vector<int64_t> cards_;
  std::weak_ptr<Host> host_;  // Go owns it, so that closing frees the store
  void* handle_ = nullptr;

  std::atomic<uint64_t> used_devices_ = 0;  // a bit for each
  std::atomic<bool> has_orphans_ = false;
  std::mutex mutex_;  // guards the rest
  std::deque<TaskPtr> orphans_;
  std::weak_ptr<Task> latest_collective_;
  // The tasks whose futures are for the completer thread.
  std::deque<TaskPtr> promised_collectives_;  // in the order in which they end
  std::deque<TaskPtr> promised_transfers_;    // sends and receives, which end in any order
  bool completer_running_ = false;
  bool completer_freeing_ = false;
  std::condition_variable promised_changed_;
};

}  // namespace npu::hccl
