// Stands in for libtorch_python, which imports the constructor from libc10.
#include <stdint.h>

void construct(int8_t device[2], const char* text) __asm__(CONSTRUCTOR);

int parse(const char* text) {
  int8_t device[2];
  construct(device, text);
  return device[0] * 100 + device[1];
}
