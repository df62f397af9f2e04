// Plays another thread, which installs an action just after signals.c has read one.
#include <signal.h>
#include <stdio.h>

void npu_mend_signal_handlers(void);
int __real_sigaction(int number, const struct sigaction* action, struct sigaction* old);

static void first(int number) {}
static void second(int number) {}
static void (*racer)(int);

int __wrap_sigaction(int number, const struct sigaction* action, struct sigaction* old) {
  int result = __real_sigaction(number, action, old);
  if (number == SIGUSR1 && action == NULL) {
    __real_sigaction(number, &(struct sigaction){.sa_handler = racer}, NULL);
  }
  return result;
}

static void race(const char* name, void (*handler)(int)) {
  struct sigaction now = {.sa_handler = first};
  __real_sigaction(SIGUSR1, &now, NULL);
  racer = handler;
  npu_mend_signal_handlers();
  __real_sigaction(SIGUSR1, NULL, &now);
  printf("%s %s%s\n", name, now.sa_handler == handler ? "kept" : "lost",
         now.sa_flags & SA_ONSTACK ? " and moved" : "");
}

int main(void) {
  race("handler", second);
  race("ignoring", SIG_IGN);
}
