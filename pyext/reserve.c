// Go aborts the process when it cannot map its heap or start a thread, and
// under `ulimit -v` anything in the process may have taken the last addresses.
// So some are set aside, with no memory behind them, and given up piece by
// piece when a call of Go's fails for the lack of them.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "internal.h"
#include "rebind.h"

enum {
  PIECE = 16 << 20,
  MOST_PIECES = 32,
  FOR_THE_HEAP = 128 << 20,  // which grows by 64 MiB at a time
  THREADS_BEYOND_CORES = 8,
};

static _Atomic(void*) pieces[MOST_PIECES];
static size_t wanted;

static void* (*plain_mmap)(void*, size_t, int, int, int, off_t);
static void* (*plain_malloc)(size_t);
static int (*plain_pthread_create)(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*);

static char* take(size_t size) {
  return plain_mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

static bool give_up_a_piece(void) {
  for (size_t i = 0; i < wanted; i++) {
    void* piece = atomic_exchange(&pieces[i], NULL);
    if (piece != NULL) {
      return munmap(piece, PIECE) == 0;
    }
  }
  return false;
}

static void* mmap_for_go(void* address, size_t size, int access, int flags, int file, off_t at) {
  void* mapped;
  do {
    mapped = plain_mmap(address, size, access, flags, file, at);
  } while (mapped == MAP_FAILED && errno == ENOMEM && give_up_a_piece());
  return mapped;
}

static void* malloc_for_go(size_t size) {
  void* block;
  do {
    block = plain_malloc(size);
  } while (block == NULL && give_up_a_piece());
  return block;
}

static int pthread_create_for_go(pthread_t* thread, const pthread_attr_t* attributes,
                                 void* (*body)(void*), void* argument) {
  int failure;
  do {
    failure = plain_pthread_create(thread, attributes, body, argument);
  } while (failure == EAGAIN && give_up_a_piece());
  return failure;
}

void npu_open_reserve(void) {
  plain_mmap = dlsym(RTLD_DEFAULT, "mmap");
  plain_malloc = dlsym(RTLD_DEFAULT, "malloc");
  plain_pthread_create = dlsym(RTLD_DEFAULT, "pthread_create");

  size_t stack = 0;
  pthread_attr_t defaults;
  pthread_attr_init(&defaults);
  pthread_attr_getstacksize(&defaults, &stack);
  pthread_attr_destroy(&defaults);
  cpu_set_t cores;
  size_t threads = sched_getaffinity(0, sizeof cores, &cores) ? CPU_SETSIZE : CPU_COUNT(&cores);
  wanted = (FOR_THE_HEAP + (threads + THREADS_BEYOND_CORES) * stack) / PIECE;
  wanted = wanted < MOST_PIECES ? wanted : MOST_PIECES;
}

// Where rebinding is forbidden, Go merely goes without.
void npu_lend_reserve(const npu_core* core) {
  Dl_info library;
  if (dladdr(core, &library)) {
    npu_rebind_in(library.dli_fbase, "mmap", mmap_for_go);
    npu_rebind_in(library.dli_fbase, "malloc", malloc_for_go);
    npu_rebind_in(library.dli_fbase, "pthread_create", pthread_create_for_go);
  }
}

void npu_refill_reserve(void) {
  for (size_t i = 0; i < wanted; i++) {
    if (atomic_load(&pieces[i]) != NULL) {
      continue;
    }
    // Only while twice as much stays free, for Python has to live too.
    char* room = take(3 * PIECE);
    if (room == MAP_FAILED) {
      return;
    }
    munmap(room, 2 * PIECE);
    void* none = NULL;
    if (!atomic_compare_exchange_strong(&pieces[i], &none, room + 2 * PIECE)) {
      munmap(room + 2 * PIECE, PIECE);
    }
  }
}

bool npu_has_room(size_t size) {
  void* room = take(size);
  return room != MAP_FAILED && munmap(room, size) == 0;
}
