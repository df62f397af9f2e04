// A handler that lacks SA_ONSTACK runs on whatever stack the signal finds, and
// overruns a goroutine's. Go mends the handlers that exist when it starts; this
// mends the ones that C libraries install afterwards.
#define _GNU_SOURCE
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>

#include "internal.h"

// The C library adds this flag to whatever it installs.
enum { RESTORER = 0x04000000 };

static bool is_handler(const struct sigaction* action) {
  return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

static bool same(const struct sigaction* a, const struct sigaction* b) {
  return a->sa_handler == b->sa_handler && (a->sa_flags | RESTORER) == (b->sa_flags | RESTORER);
}

// Another thread may install an action between our read and our write. The
// write returns what it displaced, and an unexpected action is put back.
static void mend(int number) {
  struct sigaction expected;
  if (sigaction(number, NULL, &expected) != 0 || !is_handler(&expected) ||
      (expected.sa_flags & SA_ONSTACK)) {
    return;
  }
  struct sigaction newest = expected, displaced;
  while (true) {
    newest.sa_flags |= is_handler(&newest) ? SA_ONSTACK : 0;
    if (sigaction(number, &newest, &displaced) != 0 || same(&displaced, &expected)) {
      return;
    }
    expected = newest;
    newest = displaced;
  }
}

void npu_mend_signal_handlers(void) {
  for (int number = 1; number < NSIG; number++) {
    mend(number);
  }
}
