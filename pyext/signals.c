// A handler that lacks SA_ONSTACK runs on whatever stack the signal finds, and
// overruns a goroutine's. Go mends the handlers that exist when it starts; this
// mends the ones that C libraries install afterwards.
#define _GNU_SOURCE
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <time.h>

#include "internal.h"

// A sweep is some sixty system calls, too many for every entry into Go.
enum { SWEEP_INTERVAL_MS = 50 };

static void sweep(void) {
  for (int number = 1; number < NSIG; number++) {
    struct sigaction action;
    if (sigaction(number, NULL, &action) != 0 || action.sa_handler == SIG_DFL ||
        action.sa_handler == SIG_IGN || (action.sa_flags & SA_ONSTACK)) {
      continue;
    }
    action.sa_flags |= SA_ONSTACK;
    sigaction(number, &action, NULL);
  }
}

void npu_mend_signal_handlers(void) {
  static _Atomic int64_t next_sweep_ms;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  int64_t now_ms = now.tv_sec * 1000 + now.tv_nsec / 1000000;
  if (now_ms >= atomic_load_explicit(&next_sweep_ms, memory_order_relaxed)) {
    atomic_store(&next_sweep_ms, now_ms + SWEEP_INTERVAL_MS);
    sweep();
  }
}
