#include "hccl/group.h"

#include <c10/core/InferenceMode.h>

#include <map>

#include "common/core.h"
#include "hccl/python.h"
#include "runtime/inside_kernel.h"

namespace npu::hccl {
namespace {

using std::chrono::milliseconds;
using Clock = std::chrono::steady_clock;

// How long a wait stays in Go before it looks for signals.
constexpr milliseconds kSlice(50);
// How long destroying a group waits for calls that nobody waited for.
constexpr milliseconds kLinger(5000);

struct Registry {
  std::mutex mutex;
  std::map<int64_t, std::weak_ptr<Group>> open;
};

// Never destroyed: threads may use it while the process exits.
Registry& registry() {
  static auto* const groups = new Registry;
  return *groups;
}

std::atomic<int64_t> last_group_id = 0;

std::exception_ptr to_exception(npu_error* error) {
  try {
    check(error);
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace

Group::Group(const GroupOptions& options)
    : id_(++last_group_id), generation_(generation()), cards_(options.cards) {
  const npu_hccl_api& api = go();
  const auto host = std::make_shared<Host>(options.store, id_, options.rank);
  host_ = host;
  npu_hccl_config config{
      .name = options.name.c_str(),
      .rank = options.rank,
      .size = static_cast<int32_t>(options.members.size()),
      .members = options.members.data(),
      .timeout_ms = options.timeout.count(),
      .host_api = host_api(),
      .host = new std::shared_ptr(host),
  };
  check(api.create(&config, &handle_));
}

std::shared_ptr<Group> Group::create(const GroupOptions& options) {
  watch_for_interrupts();
  // A forked child has none of the threads that hold our locks, so it frees nothing.
  const std::shared_ptr<Group> group(new Group(options), [](Group* ended) {
    if (!ended->is_inherited()) {
      delete ended;
    }
  });
  const std::lock_guard lock(registry().mutex);
  registry().open[group->id_] = group;
  return group;
}

std::vector<std::shared_ptr<Group>> Group::all_open() {
  std::vector<std::shared_ptr<Group>> groups;
  const std::lock_guard lock(registry().mutex);
  for (const auto& [id, entry] : registry().open) {
    if (auto group = entry.lock(); group && !group->is_inherited()) {
      groups.push_back(std::move(group));
    }
  }
  return groups;
}

std::shared_ptr<Group> Group::find_open(int64_t id) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().open.find(id);
  return found == registry().open.end() ? nullptr : found->second.lock();
}

Group::~Group() {
  std::free(contain([&] {
    close(/*linger=*/false);
    check(go().forget(handle_));
  }));
}

bool Group::is_inherited() const { return generation_ != generation(); }

const npu_hccl_api& Group::go() const {
  TORCH_CHECK_WITH(DistBackendError, !is_inherited(),
                   "This hccl group belongs to the process that this one was forked from. "
                   "Use it there, or start processes with the 'spawn' method.");
  return *core().hccl;
}

std::shared_ptr<Host> Group::host() const {
  auto host = host_.lock();
  TORCH_CHECK(host && !host->cancelled, "the group has stopped");
  return host;
}

void Group::prepare_launch(bool is_collective) {
  go();  // refuses a forked child before it meets our locks
  note_python_ran();
  reap_orphans();
  if (is_collective) {
    await_callbacks();
  }
}

uint64_t Group::post(npu_hccl_call& call, c10::DeviceIndex device) {
  if (device >= 0) {
    call.card = static_cast<size_t>(device) < cards_.size() ? cards_[device] : device;
    used_devices_ |= uint64_t{1} << device;
  }
  uint64_t ticket = 0;
  check(go().post(handle_, &call, &ticket));
  return ticket;
}

bool Group::advance(Task& task, milliseconds patience) {
  std::exception_ptr error;
  for (size_t next; !task.settled && (next = task.finished_tickets) < task.tickets.size();) {
    int64_t position = -1;
    error = to_exception(go().wait(handle_, &task.tickets[next], 1, patience.count(), &position));
    if (error) {
      break;
    }
    if (position < 0) {
      return false;
    }
    task.finished_tickets.compare_exchange_strong(next, next + 1);
  }
  settle(task, error);
  return true;
}

// Whichever thread first sees a task end does this, and runs its callbacks.
void Group::settle(Task& task, std::exception_ptr error) {
  for (const TaskPtr& part : task.parts) {
    poll(*part);
  }
  {
    const std::lock_guard lock(task.mutex);
    if (task.settled) {
      return;
    }
    if (!error && !task.stand_ins.empty()) {
      const c10::InferenceMode may_write_any_tensor;
      const InsideKernel part_of_the_call;
      for (const auto& [output, stand_in] : task.stand_ins) {
        output.copy_(stand_in);
      }
    }
    task.held.let_go();
    task.error = error;
    task.settled = true;
    if (!task.future) {
      return;
    }
  }
  fulfil(task);
}

bool Group::poll(Task& task) { return advance(task, milliseconds(0)); }

void Group::wait(Task& task, milliseconds limit) {
  const bool limited = limit.count() > 0;
  const auto start = limited ? Clock::now() : Clock::time_point();
  const milliseconds slice = limited ? std::min(limit, kSlice) : kSlice;
  if (!advance(task, slice)) {
    const WithoutGil unlocked;  // c10d releases it for most callers, but not for all
    do {
      heed_interrupts();
      if (limited && std::chrono::duration_cast<milliseconds>(Clock::now() - start) >= limit) {
        std::free(go().expire(handle_, task.next_ticket(), limit.count()));  // advance reports it
      }
    } while (!advance(task, slice));
  }
  if (const auto future = task.promise()) {
    future->wait();  // another thread may be just about to complete it
  }
  if (task.error) {
    std::rethrow_exception(task.error);
  }
}

void Group::await_collectives() {
  TaskPtr latest;
  {
    const std::lock_guard lock(mutex_);
    latest = latest_collective_.lock();
  }
  if (latest) {
    wait(*latest);
  }
}

void Group::note_collective(const TaskPtr& task) {
  const std::lock_guard lock(mutex_);
  latest_collective_ = task;
}

// An interrupted call cannot be taken back, and the next would be paired with
// it on the other ranks. So the group ends with it.
void Group::heed_interrupts() {
  try {
    check_interrupts();
  } catch (...) {
    abort("was interrupted, by Ctrl-C or another signal, while it waited for its peers");
    throw;
  }
}

void Group::adopt(TaskPtr task) {
  if (!is_inherited() && !task->settled) {
    const std::lock_guard lock(mutex_);
    orphans_.push_back(std::move(task));
    has_orphans_ = true;
  }
}

// Stops at the first that is still pending, and sends it to the back, so that
// each launch does constant work and none holds up the others for good.
void Group::reap_orphans() {
  while (has_orphans_) {
    TaskPtr task;
    {
      const std::lock_guard lock(mutex_);
      if (orphans_.empty()) {
        has_orphans_ = false;
        return;
      }
      task = std::move(orphans_.front());
      orphans_.pop_front();
    }
    if (!poll(*task)) {
      return adopt(std::move(task));
    }
  }
}

bool Group::drain(milliseconds patience) {
  int32_t idle = 0;
  check(go().drain(handle_, patience.count(), &idle));
  return idle != 0;
}

void Group::synchronize() {
  if (!drain(milliseconds(0))) {
    const WithoutGil unlocked;
    while (!drain(kSlice)) {
      heed_interrupts();
    }
    check(go().status(handle_));
  }
  reap_orphans();
}

void Group::set_timeout(milliseconds timeout) { check(go().set_timeout(handle_, timeout.count())); }

void Group::extend_timeout(milliseconds extra) {
  check(go().extend_timeout(handle_, extra.count()));
}

bool Group::has_failed() const { return to_exception(go().status(handle_)) != nullptr; }

void Group::abort(const char* reason) {
  if (!is_inherited()) {
    std::free(go().abort(handle_, const_cast<char*>(reason)));
  }
}

void Group::close(bool linger) {
  if (is_inherited()) {
    return;
  }
  const WithoutGil unlocked;
  for (const auto start = Clock::now();
       linger && !drain(kSlice) && Clock::now() - start < kLinger;) {
    heed_interrupts();
  }
  check(go().close(handle_));
  reap_orphans();
  await_futures();
  const std::lock_guard lock(registry().mutex);
  registry().open.erase(id_);
}

}  // namespace npu::hccl
