// Stands in for libc10: "cuda" is type 1, and anything else type 0.
#include <stdint.h>
#include <string.h>

void construct(int8_t device[2], const char* text) __asm__(CONSTRUCTOR);

void construct(int8_t device[2], const char* text) {
  device[0] = strcmp(text, "cuda") == 0;
  device[1] = 7;
}
