#include "embedded/library_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <set>
#include <string_view>

#include "facts/machine.h"

namespace opscope::embedded {
namespace {

// Some bytes of an object's file, as they are in memory.
struct Piece {
  uint64_t file_offset;
  std::string_view bytes;
};

std::vector<Piece> identifying_pieces(const loaded_object& object) {
  std::vector<Piece> pieces;
  const auto add = [&](const void* start, size_t size) {
    if (const ElfW(Phdr)* segment = segment_at(&object, start)) {
      const uint64_t within = reinterpret_cast<uintptr_t>(start) - object.base - segment->p_vaddr;
      pieces.push_back({segment->p_offset + within, {static_cast<const char*>(start), size}});
    }
  };
  add(object.segments, object.segment_count * sizeof *object.segments);
  for (size_t i = 0; i < object.segment_count; ++i) {
    const ElfW(Phdr) & note = object.segments[i];
    if (note.p_type != PT_NOTE) continue;
    add(reinterpret_cast<const void*>(object.base + note.p_vaddr), note.p_filesz);
  }
  return pieces;
}

const char* text_at(const loaded_object& object, uint64_t offset) {
  return static_cast<const char*>(dynamic_table(&object, DT_STRTAB)) + offset;
}

bool find_by_name(const char* name, loaded_object& found) {
  struct Search {
    const char* name;
    loaded_object& found;
  } search{name, found};
  const auto has_name = [](const loaded_object* object, void* context) {
    const auto& [name, found] = *static_cast<Search*>(context);
    const uint64_t own_name = dynamic_number(object, DT_SONAME);
    found = *object;
    return std::strcmp(own_name ? text_at(*object, own_name) : basename(object->path), name) == 0;
  };
  return find_object(has_name, &search);
}

void add_dependencies(const loaded_object& object, std::set<std::string>& seen,
                      std::vector<std::string>& paths) {
  for (const ElfW(Dyn)* entry = dynamic_section(&object); entry && entry->d_tag; ++entry) {
    if (entry->d_tag != DT_NEEDED) continue;
    const char* const name = text_at(object, entry->d_un.d_val);
    if (loaded_object needed; seen.insert(name).second && find_by_name(name, needed)) {
      add_dependencies(needed, seen, paths);
      paths.push_back(path_of(needed));
    }
  }
}

}  // namespace

std::string path_of(const loaded_object& object) {
  if (object.path[0] == '/') return object.path;
  // A line starts with `from-to`, and ends with the path.
  const auto address = reinterpret_cast<uintptr_t>(dynamic_section(&object));
  const std::string maps = content_of("/proc/self/maps");
  for (size_t start = 0, end; (end = maps.find('\n', start)) != maps.npos; start = end + 1) {
    char* rest;
    const uintptr_t from = std::strtoull(&maps[start], &rest, 16);
    const size_t path = maps.find('/', start);
    if (from <= address && address < std::strtoull(rest + 1, nullptr, 16) && path < end) {
      return maps.substr(path, end - path);
    }
  }
  return object.path;
}

std::string identity_of(const loaded_object& object) {
  std::string identity;
  for (const Piece& piece : identifying_pieces(object)) identity += piece.bytes;
  return identity;
}

bool is_unchanged_on_disk(const loaded_object& object) {
  const std::vector<Piece> pieces = identifying_pieces(object);
  const std::string loaded = identity_of(object);
  std::string stored(loaded.size(), '\0');
  const int file = open(path_of(object).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return false;
  size_t size = 0;
  for (const Piece& piece : pieces) {
    if (pread(file, &stored[size], piece.bytes.size(), piece.file_offset) < 0) break;
    size += piece.bytes.size();
  }
  close(file);
  return stored == loaded;
}

std::vector<std::string> dependencies_of(const loaded_object& object) {
  std::set<std::string> seen;
  std::vector<std::string> paths;
  add_dependencies(object, seen, paths);
  return paths;
}

}  // namespace opscope::embedded
