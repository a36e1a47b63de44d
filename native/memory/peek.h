// Reads memory at guessed addresses, with no risk of a segmentation fault. The hooks use it to
// explore a runtime's private objects.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace opscope {

using Address = uintptr_t;
constexpr size_t kWord = sizeof(Address);

inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

// The choices of a library's build that change how its objects look. Most builds make neither.
struct Abi {
  bool old_strings;   // std::string is libstdc++'s from before GCC 5 (_GLIBCXX_USE_CXX11_ABI=0).
  bool without_rtti;  // Its vtables name no type (-fno-rtti).

  size_t string_bytes() const { return old_strings ? kWord : 4 * kWord; }
};

// Makes the kernel do the reading: it writes the memory into a pipe, and reads it back. If the
// memory is not readable, the write fails with an error and nothing else happens. The pipe is open
// only while this object exists.
class Peek {
 public:
  // Throws std::system_error if the process has no file descriptors left.
  explicit Peek(Abi abi = {});
  ~Peek();
  Peek(const Peek&) = delete;
  Peek& operator=(const Peek&) = delete;

  // Copies up to `count` bytes, stopping at the first unreadable byte. Returns the number copied.
  size_t bytes(Address from, void* to, size_t count) const;

  template <class T>
  std::optional<T> value(Address at) const {
    T found;
    if (bytes(at, &found, sizeof found) != sizeof found) return std::nullopt;
    return found;
  }

  // These two return zero for unreadable memory, so a chain of reads needs only one check, at its
  // end.
  Address word(Address at) const { return value<Address>(at).value_or(0); }
  std::vector<Address> words(Address at, size_t byte_count) const;

  std::optional<std::string> c_string(Address at) const;  // At most 255 bytes long.
  std::optional<std::string> std_string(Address at) const;
  size_t std_string_size(Address at) const;  // Not checked: any number, if no string is there.

  // Whether the object's run-time type (RTTI) is the type with this mangled name, or derives from
  // it. Types are compared by name, because each shared library may have its own copy of a
  // type_info. In a build without RTTI, every object with a vtable passes for every type.
  bool is_a(Address object, const std::string& type_name) const;

  // Whether the object starts with the vtable of a class that was compiled without RTTI.
  bool has_vtable_without_type(Address object) const;

  Abi abi;  // Of the library whose objects are read. It decides `std_string` and `is_a`.

 private:
  std::optional<std::string> old_std_string(Address at) const;
  std::optional<std::string> terminated_text(Address at, size_t size) const;
  bool derives_from(Address type, const std::string& type_name, int depth) const;

  int pipe_[2];
};

}  // namespace opscope
