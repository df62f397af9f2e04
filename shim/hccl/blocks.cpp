// Coalescing blocks. Their calls never wait for one another, so a block only has
// to be posted whole or not at all, and waited for as one.
#include "hccl/group.h"

namespace npu::hccl {

Group::Block* Group::own_block() {
  const std::lock_guard lock(mutex_);
  const auto found = blocks_.find(std::this_thread::get_id());
  return found == blocks_.end() ? nullptr : &found->second;
}

std::vector<Group::TaskPtr> Group::take_block() {
  const std::lock_guard lock(mutex_);
  auto block = blocks_.extract(std::this_thread::get_id());
  return block ? std::move(block.mapped().tasks) : std::vector<TaskPtr>();
}

// A block that is open already becomes part of the new one.
void Group::open_block(bool postpones_collectives) {
  go();  // refuses a forked child before it meets our locks
  const std::lock_guard lock(mutex_);
  Block& block = blocks_[std::this_thread::get_id()];
  block.postpones_collectives = postpones_collectives;
  if (block.batch == 0) {
    block.batch = ++last_batch_;
  }
}

void Group::post_block(bool ends) {
  go();
  if (const Block* block = own_block()) {
    for (const TaskPtr& task : block->tasks) {
      if (task->is_postponed) {
        if (!task->calls.empty()) {
          task->calls.back().description.ends_batch = ends && task == block->tasks.back();
        }
        post(*task);
      }
    }
  }
}

Group::TaskPtr Group::end_block() {
  post_block(/*ends=*/true);
  const auto whole = std::make_shared<Task>();
  whole->parts = take_block();
  for (const TaskPtr& part : whole->parts) {
    part->in_block = false;
    whole->tickets.append(part->tickets);
    whole->results.insert(whole->results.end(), part->results.begin(), part->results.end());
    whole->device = std::max(whole->device, part->device);
    whole->is_collective |= part->is_collective;
  }
  for (const TaskPtr& part : whole->parts) {
    if (part->tickets.size() < part->calls.size()) {
      tell(part->error);
    }
  }
  return whole;
}

void Group::drop_block() {
  go();
  for (std::vector<TaskPtr> tasks = take_block(); !tasks.empty(); tasks.pop_back()) {
    const TaskPtr& task = tasks.back();
    if (task->is_postponed) {
      try {
        TORCH_CHECK(
            false, "This hccl call was not made, since its coalescing block did not reach its end");
      } catch (const c10::Error&) {
        withdraw(*task, std::current_exception());
      }
    }
    task->in_block = false;
    adopt(task);
  }
}

}  // namespace npu::hccl
