// Every device string in PyTorch is parsed by c10::Device::Device(const
// std::string&), which the other libraries import from libc10.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stddef.h>
#include <string.h>

#include "rebind.h"

// The layout of c10::Device.
typedef struct device {
  int8_t type;
  int8_t index;
} device;

typedef void constructor(device* self, const void* text);

// One name for each std::string ABI. A build of torch has one of them.
static const char* const symbols[] = {
    "_ZN3c106DeviceC1ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE",
    "_ZN3c106DeviceC1ERKSs",
};

static _Atomic(constructor*) parse;
static _Atomic int8_t mapped_from, mapped_to;

// A malformed string throws PyTorch's own exception, which unwinds through here.
static void parse_and_map(device* self, const void* text) {
  constructor* original = atomic_load(&parse);
  original(self, text);
  if (self->type == atomic_load(&mapped_from)) {
    self->type = atomic_load(&mapped_to);
  }
}

static const char* divert(void) {
  // The slots cannot tell where the original is: a lazy one still points at the resolver.
  void* c10 = dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD);
  if (c10 == NULL) {
    return "libc10.so is not loaded";
  }
  for (size_t i = 0; i < sizeof symbols / sizeof *symbols; i++) {
    constructor* original = (constructor*)dlsym(c10, symbols[i]);
    if (original == NULL) {
      continue;
    }
    atomic_store(&parse, original);
    int slots = npu_rebind(symbols[i], (void*)parse_and_map);
    if (slots < 0) {
      return strerror(errno);
    }
    return slots == 0 ? "no loaded library imports c10::Device's string constructor" : NULL;
  }
  return "libc10.so does not export c10::Device's string constructor";
}

const char* npu_map_device_type(int8_t from, int8_t to) {
  const char* failure = from == to ? NULL : divert();
  if (failure == NULL) {
    atomic_store(&mapped_to, to);
    atomic_store(&mapped_from, from);
  }
  return failure;
}
