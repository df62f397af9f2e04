// The gate of abi/gate.h. This library has no thread-local variables on
// purpose: Go makes them static TLS, and each fresh copy would use up more of
// the little that the loader keeps spare.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "_cgo_export.h"
#include "internal.h"

enum {
  // What Go reserves as it starts, and some to spare. As in _torch_npu_go/address_space.py.
  ROOM_TO_START = 1408 << 20,
  // Upkeep is some sixty system calls, too many for every entry into Go.
  UPKEEP_INTERVAL_MS = 50,
};

// Found by name in a fresh copy.
const npu_core npu_go_core = {
    .call = npuCall,
    .device = &npu_go_device_api,
    .hccl = &npu_go_hccl_api,
    .ops = &npu_go_ops_api,
};

// NULL in a forked child until it has loaded its own runtime.
static _Atomic(const npu_core*) live_core = &npu_go_core;
static pthread_mutex_t load_lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t fork_count;

// Held from the start, so that a child copies the code that its parent runs
// even when the package has been upgraded since.
static int own_file = -1;
static struct stat own_identity;
static char* own_path;

npu_error* npu_error_new(int32_t kind, const char* message) {
  size_t size = strlen(message) + 1;
  npu_error* error = malloc(sizeof *error + size);
  if (error == NULL) {
    abort();  // NULL would report success
  }
  error->kind = kind;
  error->message = memcpy(error + 1, message, size);
  return error;
}

static npu_error* load_failure(const char* cause) {
  char message[1024];
  snprintf(message, sizeof message,
           "torch_npu_go cannot load its core in this forked process (%s). "
           "Start the process with the 'spawn' method instead.",
           cause);
  return npu_error_new(NPU_ERROR_RUNTIME, message);
}

// A daemon closes every descriptor, and the number may since name another file.
static bool holds_own_file(void) {
  struct stat now;
  return fstat(own_file, &now) == 0 && now.st_dev == own_identity.st_dev &&
         now.st_ino == own_identity.st_ino;
}

// The loader knows a library by its path and inode, so a second instance needs
// a second file, under a path that no ancestor used: else it would be handed
// that ancestor's copy, by then dead. A descriptor's number may come round
// again, so the path also has a "./" for each fork.
static npu_error* load_fresh_copy(void) {
  if (!npu_has_room(ROOM_TO_START)) {
    return load_failure("`ulimit -v` leaves too little address space");
  }
  if (!holds_own_file() && own_path != NULL) {
    own_file = open(own_path, O_RDONLY | O_CLOEXEC);
  }
  if (!holds_own_file()) {
    return load_failure("its file has been closed, and replaced on disk");
  }
  int copy = memfd_create("torch_npu_go", MFD_CLOEXEC);
  if (copy < 0) {
    return load_failure(strerror(errno));
  }
  off_t offset = 0;
  ssize_t sent;
  while ((sent = sendfile(copy, own_file, &offset, 1 << 30)) != 0) {
    if (sent < 0 && errno != EINTR) {
      npu_error* error = load_failure(strerror(errno));
      close(copy);
      return error;
    }
  }
  char path[PATH_MAX] = "/proc/self/fd/";
  for (uint64_t i = 0; i < fork_count && strlen(path) < sizeof path / 2; i++) {
    strcat(path, "./");
  }
  snprintf(strchr(path, 0), sizeof path / 4, "%d", copy);
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  const npu_core* core = library ? dlsym(library, "npu_go_core") : NULL;
  if (core == NULL) {
    close(copy);
    return load_failure(dlerror());
  }
  *(pthread_mutex_t**)dlsym(library, "npu_environment_lock") = npu_environment_lock;
  npu_lend_reserve(core);
  atomic_store(&live_core, core);
  return NULL;
}

// One thread at a time wins the turn.
static void keep_up(void) {
  static _Atomic int64_t next_turn_ms;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  int64_t now_ms = now.tv_sec * 1000 + now.tv_nsec / 1000000;
  int64_t turn_ms = atomic_load_explicit(&next_turn_ms, memory_order_relaxed);
  if (now_ms >= turn_ms &&
      atomic_compare_exchange_strong(&next_turn_ms, &turn_ms, now_ms + UPKEEP_INTERVAL_MS)) {
    npu_mend_signal_handlers();
    npu_refill_reserve();
  }
}

static npu_error* enter(const npu_core** core) {
  keep_up();
  *core = atomic_load_explicit(&live_core, memory_order_acquire);
  if (*core != NULL) {
    return NULL;
  }
  pthread_mutex_lock(&load_lock);
  npu_error* error = atomic_load(&live_core) ? NULL : load_fresh_copy();
  pthread_mutex_unlock(&load_lock);
  *core = atomic_load(&live_core);
  return error;
}

static uint64_t generation(void) { return fork_count; }

static void after_fork_in_child(void) {
  fork_count++;
  atomic_store(&live_core, NULL);
  pthread_mutex_init(&load_lock, NULL);  // its holder may not have been copied
}

static void open_gate(void) {
  Dl_info self;
  if (dladdr(&npu_go_core, &self)) {
    own_path = realpath(self.dli_fname, NULL);
    own_file = open(self.dli_fname, O_RDONLY | O_CLOEXEC);
    fstat(own_file, &own_identity);
  }
  pthread_atfork(NULL, NULL, after_fork_in_child);
  npu_guard_environment();
  npu_open_reserve();
  npu_lend_reserve(&npu_go_core);
}

const npu_gate* npu_open_gate(void) {
  static const npu_gate gate = {.enter = enter, .generation = generation};
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, open_gate);
  return &gate;
}
