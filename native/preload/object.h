// Looks into the programs and libraries that this process has loaded. Both halves use it.
//
// Unlike dlsym and dladdr, nothing here allocates or changes errno or dlerror. So it may run in any
// program, even before the program's constructors.
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct loaded_object {
  const char* path;  // As the loader found it. It is empty for the main program.
  uintptr_t base;    // Add this to an address in the file.
  const ElfW(Phdr) * segments;
  size_t segment_count;
  size_t position;  // In the order of loading. The main program is 0.
};

// Calls `visit` for each object, in the order of loading, until it returns true. Returns whether it
// did.
bool find_object(bool (*visit)(const struct loaded_object*, void* context), void* context);

// Finds the object that holds `address`. Returns false if there is none.
bool object_at(const void* address, struct loaded_object* found);

// The loaded segment of the object that holds `address`, or null.
const ElfW(Phdr) * segment_at(const struct loaded_object* object, const void* address);

// The dynamic section, which ends with DT_NULL. It is null if the object has none.
const ElfW(Dyn) * dynamic_section(const struct loaded_object* object);
// The table that an entry of the dynamic section points to, such as DT_SYMTAB, or null.
const void* dynamic_table(const struct loaded_object* object, int64_t tag);
// The number in an entry of the dynamic section, such as DT_RELASZ, or 0.
uint64_t dynamic_number(const struct loaded_object* object, int64_t tag);

// The symbol that the object itself exports under this name, in any version, or null.
const ElfW(Sym) * own_symbol(const struct loaded_object* object, const char* name);
// The address of that symbol, or null.
void* own_address(const struct loaded_object* object, const char* name);

// Writes to the object's data, even where that is read-only, and restores the protection. Returns
// false, and writes nothing, if the system forbids it or the bytes are not in one of its segments.
bool overwrite(const struct loaded_object* object, const void* place, const void* bytes,
               size_t size);

#ifdef __cplusplus
}
#endif
