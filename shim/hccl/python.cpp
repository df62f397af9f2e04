#include "hccl/python.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <atomic>
#include <mutex>

// The same in every Python 3, so declaring them ties us to none.
extern "C" {
__attribute__((visibility("default"))) int Py_IsInitialized();
__attribute__((visibility("default"))) int PyGILState_Check();
__attribute__((visibility("default"))) void* PyEval_SaveThread();
__attribute__((visibility("default"))) void PyEval_RestoreThread(void*);
}

namespace npu::hccl {
namespace {

// Python runs signal handlers only on the main thread, and only between
// bytecodes. While that thread waits in C++ for a future or for backward, it is
// another thread that is blocked in our wait, and it needs telling.
//
// Nothing says whether Python has handled a signal, so one counts until the main
// thread next calls us, or for this long.
constexpr int64_t kInterruptLifetimeMs = 2000;
std::atomic<int64_t> interrupted_at_ms = 0;
std::atomic<int64_t> interrupt_count = 0;
std::atomic<void (*)(int)> python_handler = nullptr;

int64_t monotonic_ms() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void on_interrupt(int number) {
  // First, so that Python knows of the signal by the time a wait ends.
  python_handler.load()(number);
  interrupted_at_ms = monotonic_ms();
  ++interrupt_count;
}

bool on_main_thread() { return syscall(SYS_gettid) == getpid(); }

}  // namespace

std::vector<c10::IValue> call_python(const char* op, std::vector<c10::IValue> arguments) {
  // The user's dispatch modes have no business with these calls.
  const c10::impl::ExcludeDispatchKeyGuard unseen(c10::python_ks);
  c10::Dispatcher::singleton().findSchemaOrThrow(op, "").callBoxed(arguments);
  return arguments;
}

WithoutGil::WithoutGil() {
  if (Py_IsInitialized() && PyGILState_Check()) {
    thread_state_ = PyEval_SaveThread();
  }
}

WithoutGil::~WithoutGil() {
  if (thread_state_ != nullptr) {
    PyEval_RestoreThread(thread_state_);
  }
}

void watch_for_interrupts() {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  struct sigaction action;
  if (sigaction(SIGINT, nullptr, &action) != 0 || (action.sa_flags & SA_SIGINFO) ||
      action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    return;
  }
  // signal.signal puts Python's own handler back, and we wrap that again. Any
  // other may call ours in turn, and wrapping it would make a loop.
  void (*known)(int) = nullptr;
  if (python_handler.compare_exchange_strong(known, action.sa_handler) ||
      known == action.sa_handler) {
    action.sa_handler = on_interrupt;
    action.sa_flags |= SA_ONSTACK;
    // The main thread may have chosen another action since we looked.
    struct sigaction displaced;
    if (sigaction(SIGINT, &action, &displaced) == 0 &&
        displaced.sa_handler != python_handler.load()) {
      sigaction(SIGINT, &displaced, nullptr);
    }
  }
}

void check_interrupts() {
  if (!Py_IsInitialized()) {
    return;
  }
  watch_for_interrupts();
  if (on_main_thread()) {
    interrupt_count = 0;
    call_python("_torch_npu_go::hccl_run_signal_handlers", {});
  } else if (interrupt_count != 0 && monotonic_ms() - interrupted_at_ms < kInterruptLifetimeMs) {
    const auto heeds = call_python("_torch_npu_go::hccl_heeds_interrupt", {interrupt_count.load()});
    TORCH_CHECK_WITH(DistBackendError, !heeds[0].toBool(),
                     "a wait on an hccl group was interrupted by Ctrl-C");
  }
}

void note_python_ran() {
  if (C10_UNLIKELY(interrupt_count.load(std::memory_order_relaxed) != 0) && on_main_thread()) {
    interrupt_count = 0;
  }
}

}  // namespace npu::hccl
