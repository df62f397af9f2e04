// setenv may free the array that another thread is reading. Python's threads
// keep apart by the GIL, but Go is entered without it, and to take it there
// could deadlock with a lock of libtorch. So the functions that change the
// environment are given a lock, under which it is copied for Go.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "internal.h"
#include "rebind.h"

static pthread_mutex_t own_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t* npu_environment_lock = &own_lock;

#define LOCKED(name, parameters, arguments) \
  static int(*plain_##name) parameters;     \
  static int locked_##name parameters {     \
    pthread_mutex_lock(&own_lock);          \
    int result = plain_##name arguments;    \
    pthread_mutex_unlock(&own_lock);        \
    return result;                          \
  }

LOCKED(setenv, (const char* name, const char* value, int replace), (name, value, replace))
LOCKED(unsetenv, (const char* name), (name))
LOCKED(putenv, (char* entry), (entry))
LOCKED(clearenv, (void), ())

static void divert(const char* name, void* plain, void* locked) {
  *(void**)plain = dlsym(RTLD_DEFAULT, name);
  npu_rebind(name, locked);  // where that is forbidden, a rare race is no reason not to load
}

// The lock's holder may not have been copied.
static void reset_lock(void) { pthread_mutex_init(&own_lock, NULL); }

void npu_guard_environment(void) {
  pthread_atfork(NULL, NULL, reset_lock);
  divert("setenv", &plain_setenv, locked_setenv);
  divert("unsetenv", &plain_unsetenv, locked_unsetenv);
  divert("putenv", &plain_putenv, locked_putenv);
  divert("clearenv", &plain_clearenv, locked_clearenv);
}

char* npu_copy_environment(size_t* size) {
  pthread_mutex_lock(npu_environment_lock);
  *size = 0;
  for (char** entry = environ; entry != NULL && *entry != NULL; entry++) {
    *size += strlen(*entry) + 1;
  }
  char* copy = calloc(1, *size + 1);
  char* end = copy;
  for (char** entry = environ; copy != NULL && entry != NULL && *entry != NULL; entry++) {
    // Bounded, since a library loaded after this one changes the environment unlocked.
    end = memccpy(end, *entry, 0, *size - (size_t)(end - copy));
    if (end == NULL) {
      break;
    }
  }
  pthread_mutex_unlock(npu_environment_lock);
  return copy;
}
