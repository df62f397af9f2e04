// Prints what the importer parses as the mapping goes on, stays on and goes off.
#include <dlfcn.h>
#include <stdio.h>

#include "rebind.h"

static void show_protection(void) {
  char line[512];
  FILE* maps = fopen("/proc/self/maps", "r");
  while (fgets(line, sizeof line, maps) != NULL) {
    fputs(line, stderr);
  }
  fclose(maps);
  fputs("--\n", stderr);
}

int main(int count, char** arguments) {
  printf("%s\n", npu_map_device_type(1, 20));
  int (*parse)(const char*) = dlsym(dlopen(arguments[1], RTLD_LAZY | RTLD_LOCAL), "parse");
  show_protection();
  // The first call comes after the rebinding, while a lazy slot is still unresolved.
  const int mapped_to[] = {20, 20, 1};
  for (int i = 0; i < 3; i++) {
    const char* failure = npu_map_device_type(1, mapped_to[i]);
    printf("%s %d %d\n", failure ? failure : "ok", parse("cuda"), parse("cpu"));
  }
  show_protection();
}
