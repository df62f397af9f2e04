// Prints the kind of error that `contain` makes of each exception.
#include <cstdio>

#include "common/core.h"

template <typename Body>
void show(Body body) {
  std::printf("%d\n", npu::contain(body)->kind);
}

int main() {
  for (int kind = NPU_ERROR_RUNTIME; kind <= NPU_ERROR_DISTRIBUTED; kind++) {
    show([&] { npu::raise(npu::make_error(kind, "there and back")); });
  }
  show([] { throw std::bad_alloc(); });
  show([] { throw 7; });
}
