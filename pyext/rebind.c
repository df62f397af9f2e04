// Rewrites the slots through which ELF objects reach an imported function.
#define _GNU_SOURCE
#include "rebind.h"

#include <link.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// A call goes through a jump slot, or with -fno-plt through a data slot.
#if defined(__x86_64__)
enum { JUMP_SLOT = R_X86_64_JUMP_SLOT, DATA_SLOT = R_X86_64_GLOB_DAT };
#elif defined(__aarch64__)
enum { JUMP_SLOT = R_AARCH64_JUMP_SLOT, DATA_SLOT = R_AARCH64_GLOB_DAT };
#else
#error "torch_npu_go supports x86-64 and aarch64"
#endif

typedef struct request {
  const void* library;  // NULL for all
  const char* symbol;
  void* replacement;
  int slots;
} request;

typedef struct relocations {
  const Elf64_Rela* entries;
  size_t bytes;
  size_t leading_relative;  // these come first, and name no symbol
} relocations;

typedef struct object {
  uintptr_t base;
  const Elf64_Sym* symbols;
  const char* names;
  relocations jumps, data;
  uintptr_t sealed_begin, sealed_end;  // the pages that the loader made read-only
} object;

static uintptr_t page_of(uintptr_t address) { return address & -(uintptr_t)getpagesize(); }

// glibc adds the base to a writable dynamic section in place. Other loaders do not.
static const void* locate(const object* in, uintptr_t address) {
  return (const void*)(address < in->base ? in->base + address : address);
}

static void read_dynamic_section(object* out, const Elf64_Dyn* entry) {
  for (; entry->d_tag != DT_NULL; entry++) {
    switch (entry->d_tag) {
      case DT_SYMTAB:
        out->symbols = locate(out, entry->d_un.d_ptr);
        break;
      case DT_STRTAB:
        out->names = locate(out, entry->d_un.d_ptr);
        break;
      case DT_JMPREL:
        out->jumps.entries = locate(out, entry->d_un.d_ptr);
        break;
      case DT_PLTRELSZ:
        out->jumps.bytes = entry->d_un.d_val;
        break;
      case DT_RELA:
        out->data.entries = locate(out, entry->d_un.d_ptr);
        break;
      case DT_RELASZ:
        out->data.bytes = entry->d_un.d_val;
        break;
      case DT_RELACOUNT:
        out->data.leading_relative = entry->d_un.d_val;
        break;
    }
  }
}

static object describe(const struct dl_phdr_info* info) {
  object described = {.base = info->dlpi_addr};
  for (int i = 0; i < info->dlpi_phnum; i++) {
    const Elf64_Phdr* segment = &info->dlpi_phdr[i];
    uintptr_t begin = described.base + segment->p_vaddr;
    if (segment->p_type == PT_DYNAMIC) {
      read_dynamic_section(&described, (const Elf64_Dyn*)begin);
    } else if (segment->p_type == PT_GNU_RELRO) {
      // Both ends round down, as in the loader: a last partial page stays writable.
      described.sealed_begin = page_of(begin);
      described.sealed_end = page_of(begin + segment->p_memsz);
    }
  }
  return described;
}

static bool write_slot(const object* in, uintptr_t slot, void* value) {
  bool sealed = in->sealed_begin <= slot && slot < in->sealed_end;
  void* page = (void*)page_of(slot);
  if (sealed && mprotect(page, getpagesize(), PROT_READ | PROT_WRITE) != 0) {
    return false;
  }
  // Another thread may be calling through the slot, and must see one whole pointer.
  __atomic_store_n((void**)slot, value, __ATOMIC_RELEASE);
  return !sealed || mprotect(page, getpagesize(), PROT_READ) == 0;
}

static bool rebind_among(const object* in, relocations table, request* wanted) {
  for (size_t i = table.leading_relative; i < table.bytes / sizeof *table.entries; i++) {
    const Elf64_Rela* entry = &table.entries[i];
    uint32_t type = ELF64_R_TYPE(entry->r_info);
    if (type != JUMP_SLOT && type != DATA_SLOT) {
      continue;
    }
    const Elf64_Sym* symbol = &in->symbols[ELF64_R_SYM(entry->r_info)];
    if (symbol->st_shndx != SHN_UNDEF || strcmp(in->names + symbol->st_name, wanted->symbol) != 0) {
      continue;
    }
    if (!write_slot(in, in->base + entry->r_offset, wanted->replacement)) {
      return false;
    }
    wanted->slots++;
  }
  return true;
}

static int visit(struct dl_phdr_info* info, size_t size, void* wanted) {
  const void* only = ((request*)wanted)->library;
  if (only != NULL && (uintptr_t)only != info->dlpi_addr) {
    return 0;
  }
  object in = describe(info);
  return rebind_among(&in, in.jumps, wanted) && rebind_among(&in, in.data, wanted) ? 0 : -1;
}

int npu_rebind(const char* symbol, void* replacement) {
  return npu_rebind_in(NULL, symbol, replacement);
}

int npu_rebind_in(const void* library, const char* symbol, void* replacement) {
  request wanted = {.library = library, .symbol = symbol, .replacement = replacement};
  return dl_iterate_phdr(visit, &wanted) == 0 ? wanted.slots : -1;
}
