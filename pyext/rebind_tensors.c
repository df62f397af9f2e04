// Every tensor, on any runtime, is made by a constructor of c10::TensorImpl, which the other
// libraries import from libc10. So are the sizes of one with more than five dimensions.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stddef.h>
#include <string.h>

#include "rebind.h"

enum { TALL_RANK = 7, TALL = 64, SIGHTS = 128, TENSOR_IMPL_BYTES = 256 };

// A DispatchKeySet is 64 bits, and a TypeMeta is the ScalarType in 16. Both go in registers.
// The rest of a TypeMeta's register is undefined, but clang would trust that of a uint16_t.
static void (*construct)(char* self, void* storage, uint64_t keys, uint64_t dtype);
static void (*construct_view)(char* self, int kind, void* storage, uint64_t keys, uint64_t dtype);
static void (*resize)(char* sizes, size_t rank, size_t old_rank);

static _Atomic(npu_lookout*) lookout;
static _Atomic uint64_t card_key;
static _Atomic bool is_told[SIGHTS];
// The tensor that this thread made last, if it is on a card. A tensor is given its sizes at once.
static _Thread_local char* newest;

// A sight counts as told only once the lookout returns, so that another thread cannot overtake it.
static void tell(unsigned sight) {
  npu_lookout* told;
  if (!atomic_load(&is_told[sight]) && (told = atomic_load(&lookout)) != NULL && told(sight)) {
    atomic_store(&is_told[sight], true);
  }
}

static void see(char* self, uint64_t keys, uint64_t dtype) {
  if (keys & atomic_load(&card_key)) {
    if ((uint16_t)dtype < TALL) {
      tell((uint16_t)dtype);
    }
    newest = self;
  } else {
    newest = NULL;
  }
}

static void construct_and_see(char* self, void* storage, uint64_t keys, uint64_t dtype) {
  construct(self, storage, keys, dtype);
  see(self, keys, dtype);
}

static void construct_view_and_see(char* self, int kind, void* storage, uint64_t keys,
                                   uint64_t dtype) {
  construct_view(self, kind, storage, keys, dtype);
  see(self, keys, dtype);
}

static void resize_and_see(char* sizes, size_t rank, size_t old_rank) {
  resize(sizes, rank, old_rank);
  if (rank >= TALL_RANK && (uintptr_t)sizes - (uintptr_t)newest < TENSOR_IMPL_BYTES) {
    tell(TALL + rank < SIGHTS ? TALL + rank : SIGHTS - 1);
  }
}

#define CONSTRUCTOR(variant, first) \
  "_ZN3c1010TensorImplC" variant "E" first "ONS_7StorageENS_14DispatchKeySetEN6caffe28TypeMetaE"

// The vendor's tensors are of a subclass, which calls the second variant.
static const struct {
  const char* symbol;
  void** original;
  void* replacement;
} diverted[] = {
    {CONSTRUCTOR("1", ""), (void**)&construct, (void*)construct_and_see},
    {CONSTRUCTOR("2", ""), (void**)&construct, (void*)construct_and_see},
    {CONSTRUCTOR("1", "NS0_8ImplTypeE"), (void**)&construct_view, (void*)construct_view_and_see},
    {"_ZN3c104impl15SizesAndStrides14resizeSlowPathEmm", (void**)&resize, (void*)resize_and_see},
};

static const char* divert(void) {
  void* c10 = dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD);
  if (c10 == NULL) {
    return "libc10.so is not loaded";
  }
  for (size_t i = 0; i < sizeof diverted / sizeof *diverted; i++) {
    void* original = dlsym(c10, diverted[i].symbol);
    if (original == NULL) {
      return "libc10.so does not export the functions that make a tensor";
    }
    *diverted[i].original = original;
    if (npu_rebind(diverted[i].symbol, diverted[i].replacement) < 0) {
      return strerror(errno);
    }
  }
  return NULL;
}

const char* npu_watch_tensors(uint64_t key, npu_lookout* told) {
  const char* failure = told == NULL ? NULL : divert();
  if (failure == NULL) {
    atomic_store(&lookout, told);
    atomic_store(&card_key, told == NULL ? 0 : key);
    for (int sight = 0; sight < SIGHTS; sight++) {
      atomic_store(&is_told[sight], false);
    }
  }
  return failure;
}
