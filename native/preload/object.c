#include "preload/object.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

struct search {
  bool (*visit)(const struct loaded_object*, void*);
  void* context;
  size_t position;
};

static int visit_one(struct dl_phdr_info* info, size_t size, void* data) {
  (void)size;
  struct search* search = data;
  const struct loaded_object object = {info->dlpi_name, info->dlpi_addr, info->dlpi_phdr,
                                       info->dlpi_phnum, search->position++};
  return search->visit(&object, search->context);
}

bool find_object(bool (*visit)(const struct loaded_object*, void*), void* context) {
  struct search search = {visit, context, 0};
  return dl_iterate_phdr(visit_one, &search);
}

const ElfW(Phdr) * segment_at(const struct loaded_object* object, const void* address) {
  for (size_t i = 0; i < object->segment_count; ++i) {
    const ElfW(Phdr)* segment = &object->segments[i];
    const uintptr_t offset = (uintptr_t)address - object->base - segment->p_vaddr;
    if (segment->p_type == PT_LOAD && offset < segment->p_memsz) return segment;
  }
  return NULL;
}

struct holder {
  const void* address;
  struct loaded_object* found;
};

static bool is_holder(const struct loaded_object* object, void* context) {
  const struct holder* holder = context;
  if (!segment_at(object, holder->address)) return false;
  *holder->found = *object;
  return true;
}

bool object_at(const void* address, struct loaded_object* found) {
  struct holder holder = {address, found};
  return find_object(is_holder, &holder);
}

static const ElfW(Phdr) * segment_of_type(const struct loaded_object* object, uint32_t type) {
  for (size_t i = 0; i < object->segment_count; ++i) {
    if (object->segments[i].p_type == type) return &object->segments[i];
  }
  return NULL;
}

const ElfW(Dyn) * dynamic_section(const struct loaded_object* object) {
  const ElfW(Phdr)* segment = segment_of_type(object, PT_DYNAMIC);
  return segment ? (const void*)(object->base + segment->p_vaddr) : NULL;
}

uint64_t dynamic_number(const struct loaded_object* object, int64_t tag) {
  const ElfW(Dyn)* entry = dynamic_section(object);
  if (!entry) return 0;
  while (entry->d_tag != DT_NULL && entry->d_tag != tag) ++entry;
  return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

const void* dynamic_table(const struct loaded_object* object, int64_t tag) {
  const uintptr_t value = dynamic_number(object, tag);
  if (!value) return NULL;
  // The loader adds the base to some entries, and only where the section is writable.
  return (const void*)(segment_at(object, (const void*)value) ? value : object->base + value);
}

static bool is_export(const struct loaded_object* object, const ElfW(Sym) * symbol,
                      const char* name) {
  const char* names = dynamic_table(object, DT_STRTAB);
  return symbol->st_shndx != SHN_UNDEF && strcmp(names + symbol->st_name, name) == 0;
}

// The table has four counts, a Bloom filter, the buckets, and a hash for each exported symbol. The
// lowest bit of a hash marks the end of its bucket.
static const ElfW(Sym) *
    in_gnu_table(const struct loaded_object* object, const uint32_t* table, const char* name) {
  uint32_t hash = 5381;
  for (const char* letter = name; *letter; ++letter) hash = hash * 33 + (unsigned char)*letter;
  const uint32_t bucket_count = table[0], first_symbol = table[1], filter_words = table[2];
  if (!bucket_count || !filter_words) return NULL;
  const uint64_t* filter = (const uint64_t*)(table + 4);
  if (!(filter[hash / 64 % filter_words] >> hash % 64 & 1)) return NULL;

  const uint32_t* buckets = (const uint32_t*)(filter + filter_words);
  const uint32_t* hashes = buckets + bucket_count;
  const ElfW(Sym)* symbols = dynamic_table(object, DT_SYMTAB);
  for (uint32_t index = buckets[hash % bucket_count]; index; ++index) {
    const uint32_t stored = hashes[index - first_symbol];
    if ((stored | 1) == (hash | 1) && is_export(object, &symbols[index], name)) {
      return &symbols[index];
    }
    if (stored & 1) break;
  }
  return NULL;
}

// The older table has two counts, the buckets, and the index of each symbol's successor.
static const ElfW(Sym) *
    in_old_table(const struct loaded_object* object, const uint32_t* table, const char* name) {
  uint32_t hash = 0;
  for (const char* letter = name; *letter; ++letter) {
    hash = (hash << 4) + (unsigned char)*letter;
    hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
  }
  const uint32_t bucket_count = table[0], *buckets = table + 2, *next = buckets + bucket_count;
  const ElfW(Sym)* symbols = dynamic_table(object, DT_SYMTAB);
  for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index;
       index = next[index]) {
    if (is_export(object, &symbols[index], name)) return &symbols[index];
  }
  return NULL;
}

const ElfW(Sym) * own_symbol(const struct loaded_object* object, const char* name) {
  const uint32_t* table = dynamic_table(object, DT_GNU_HASH);
  if (table) return in_gnu_table(object, table, name);
  table = dynamic_table(object, DT_HASH);
  return table ? in_old_table(object, table, name) : NULL;
}

void* own_address(const struct loaded_object* object, const char* name) {
  const ElfW(Sym)* symbol = own_symbol(object, name);
  return symbol ? (void*)(object->base + symbol->st_value) : NULL;
}

bool overwrite(const struct loaded_object* object, const void* place, const void* bytes,
               size_t size) {
  const ElfW(Phdr)* segment = segment_at(object, place);
  if (!segment || segment != segment_at(object, (const char*)place + size - 1)) return false;
  const int saved_errno = errno;
  const uintptr_t page_mask = ~(getauxval(AT_PAGESZ) - 1);
  uintptr_t start = (uintptr_t)place & page_mask;
  uintptr_t end = ((uintptr_t)place + size + ~page_mask) & page_mask;
  if (segment->p_flags & PF_W) {
    // Only the pages that the loader has protected after relocation are read-only.
    const ElfW(Phdr)* relro = segment_of_type(object, PT_GNU_RELRO);
    const uintptr_t from = relro ? (object->base + relro->p_vaddr) & page_mask : 0;
    const uintptr_t to = relro ? (object->base + relro->p_vaddr + relro->p_memsz) & page_mask : 0;
    if (start < from) start = from;
    if (end > to) end = to;
  }
  const int usual = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0);
  const bool is_writable =
      start >= end || mprotect((void*)start, end - start, usual | PROT_WRITE) == 0;
  if (is_writable) {
    memcpy((void*)place, bytes, size);
    if (start < end) mprotect((void*)start, end - start, usual);
  }
  errno = saved_errno;
  return is_writable;
}
