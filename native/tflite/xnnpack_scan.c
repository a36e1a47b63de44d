#include "tflite/xnnpack_scan.h"

#include <stdbool.h>
#include <stdint.h>

static const char kName[] = "TfLiteXNNPackDelegate";

// TFLite's code alone is larger than this, so most libraries need no scan.
enum { kLeastCodeBytes = 512 * 1024 };

// The words of a TfLiteRegistration.
enum { kInit, kFree, kPrepare, kInvoke, kProfilingString, kBuiltinCode, kCustomName, kWords };

struct library {
  uintptr_t base;
  const ElfW(Phdr) * headers;
  size_t header_count;
};

static bool holds(const struct library* library, uintptr_t address, size_t bytes, unsigned flag) {
  for (size_t i = 0; i < library->header_count; ++i) {
    const ElfW(Phdr)* header = &library->headers[i];
    const uintptr_t offset = address - (library->base + header->p_vaddr);
    if (header->p_type == PT_LOAD && (header->p_flags & flag) && offset < header->p_filesz) {
      return bytes <= header->p_filesz - offset;
    }
  }
  return false;
}

// The scan reads across the library's variables, which AddressSanitizer would take for an overflow.
#define READS_ANY_VARIABLE __attribute__((no_sanitize("address")))

// `init` and `free` may lie outside the library, because opscope's other entry may have replaced
// them already.
READS_ANY_VARIABLE static bool is_kernel(const struct library* library, const uintptr_t* words) {
  if (!words[kInit] || !words[kFree] || !holds(library, words[kPrepare], 1, PF_X) ||
      !holds(library, words[kInvoke], 1, PF_X) ||
      !holds(library, words[kCustomName], sizeof kName, PF_R)) {
    return false;
  }
  const char* name = (const char*)words[kCustomName];
  size_t same = 0;
  while (same < sizeof kName && name[same] == kName[same]) ++same;
  return same == sizeof kName;
}

READS_ANY_VARIABLE struct xnnpack_kernel* find_xnnpack_kernel(ElfW(Addr) base,
                                                              const ElfW(Phdr) * headers,
                                                              size_t header_count) {
  const struct library library = {base, headers, header_count};
  const ElfW(Phdr)* relro = NULL;
  size_t code_bytes = 0;
  for (size_t i = 0; i < header_count; ++i) {
    if (headers[i].p_type == PT_GNU_RELRO) relro = &headers[i];
    if (headers[i].p_type == PT_LOAD && (headers[i].p_flags & PF_X)) {
      code_bytes += headers[i].p_filesz;
    }
  }
  if (!relro || code_bytes < kLeastCodeBytes) return NULL;

  // Some linkers let RELRO span two segments, so only the parts that are loaded are read.
  uintptr_t* found = NULL;
  for (size_t i = 0; i < header_count; ++i) {
    if (headers[i].p_type != PT_LOAD) continue;
    uintptr_t from = headers[i].p_vaddr, to = from + headers[i].p_filesz;
    if (from < relro->p_vaddr) from = relro->p_vaddr;
    if (to > relro->p_vaddr + relro->p_memsz) to = relro->p_vaddr + relro->p_memsz;
    from = (from + sizeof(uintptr_t) - 1) & -sizeof(uintptr_t);
    for (; from + kWords * sizeof(uintptr_t) <= to; from += sizeof(uintptr_t)) {
      uintptr_t* words = (uintptr_t*)(base + from);
      if (words[kProfilingString] || !words[kInvoke] || !is_kernel(&library, words)) continue;
      if (found) return NULL;
      found = words;
    }
  }
  return (struct xnnpack_kernel*)found;
}
