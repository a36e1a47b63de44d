#include "memory/peek.h"

#include <fcntl.h>
#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>

namespace opscope {
namespace {

// The smallest page size. A piece of memory that does not cross a multiple of this size is either
// all readable or all unreadable.
constexpr Address kPiece = 4096;
constexpr Address kAddressLimit = Address{1} << 48;
constexpr size_t kMaxStringBytes = 1 << 24;

// An old std::string is one pointer to its text. This header lies just before the text.
struct OldStringHeader {
  size_t size, capacity;
  int other_owners;
};

// Offsets from the Itanium C++ ABI, which GCC and Clang follow. The word before a vtable's first
// slot points to the class's std::type_info. A type_info holds its own vtable pointer, the class's
// name, and then the base classes. The format of the base classes depends on the type of the
// type_info object itself.
constexpr size_t kTypeName = 8, kOnlyBase = 16, kBaseCount = 20, kBases = 24, kBaseStride = 16;
constexpr const char* kHasOneBase = "N10__cxxabiv120__si_class_type_infoE";
constexpr const char* kHasManyBases = "N10__cxxabiv121__vmi_class_type_infoE";
constexpr int kMaxBaseDepth = 12;
constexpr uint32_t kMaxBases = 16;

// Whether `data` lies in a loaded program or library, and `code` in the machine code of that one.
bool are_in_one_library(Address data, Address code) {
  Address wanted[] = {data, code};
  const auto holds_both = [](dl_phdr_info* library, size_t, void* argument) -> int {
    const auto holds = [&](Address address, uint32_t flags) {
      return std::any_of(
          library->dlpi_phdr, library->dlpi_phdr + library->dlpi_phnum, [&](const auto& segment) {
            return segment.p_type == PT_LOAD && (segment.p_flags & flags) &&
                   address - (library->dlpi_addr + segment.p_vaddr) < segment.p_memsz;
          });
    };
    const auto* addresses = static_cast<const Address*>(argument);
    return holds(addresses[0], PF_R) && holds(addresses[1], PF_X);
  };
  return dl_iterate_phdr(holds_both, wanted) != 0;
}

}  // namespace

Peek::Peek(Abi abi) : abi(abi) {
  if (pipe2(pipe_, O_CLOEXEC | O_NONBLOCK) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot open a pipe");
  }
}

Peek::~Peek() {
  close(pipe_[0]);
  close(pipe_[1]);
}

size_t Peek::bytes(Address from, void* to, size_t count) const {
  size_t done = 0;
  while (done < count && from >= kPiece && from < kAddressLimit) {
    const auto piece = static_cast<long>(std::min(count - done, kPiece - from % kPiece));
    // A raw system call, because a sanitizer's wrapper of `write` would itself access the address.
    const long written = syscall(SYS_write, pipe_[1], from, piece);
    // Even a failed write can leave one of the pipe's buffers in use, so always drain the pipe.
    const long received = read(pipe_[0], static_cast<char*>(to) + done, piece);
    if (written != piece || received != piece) break;
    from += piece;
    done += piece;
  }
  return done;
}

std::vector<Address> Peek::words(Address at, size_t byte_count) const {
  std::vector<Address> found(byte_count / kWord);
  if (at % kWord == 0) bytes(at, found.data(), found.size() * kWord);
  return found;
}

std::optional<std::string> Peek::c_string(Address at) const {
  char text[256];
  const size_t readable = bytes(at, text, sizeof text);
  if (!std::memchr(text, 0, readable)) return std::nullopt;
  return text;
}

std::optional<std::string> Peek::terminated_text(Address at, size_t size) const {
  // The extra byte is for the terminator. Finding it there proves that the whole string was read.
  std::string text(size + 1, '\1');
  bytes(at, text.data(), text.size());
  if (text.back() != '\0') return std::nullopt;
  text.pop_back();
  return text;
}

std::optional<std::string> Peek::old_std_string(Address at) const {
  const Address text = word(at);
  const auto header = value<OldStringHeader>(text - sizeof(OldStringHeader));
  if (!header || header->size > std::min(header->capacity, kMaxStringBytes)) return std::nullopt;
  return terminated_text(text, header->size);
}

std::optional<std::string> Peek::std_string(Address at) const {
  if (abi.old_strings) return old_std_string(at);
  // The layout of std::string in libstdc++ since GCC 5. A short string is stored inline (the small
  // string optimisation), at the offset where a long string stores its capacity.
  struct Layout {
    Address data;
    size_t size, capacity, rest_of_text;
  };
  constexpr size_t kMaxInlineBytes = 15;
  const auto string = value<Layout>(at);
  if (!string) return std::nullopt;
  const bool is_inline = string->data == at + offsetof(Layout, capacity);
  if (string->size > std::min(is_inline ? kMaxInlineBytes : string->capacity, kMaxStringBytes)) {
    return std::nullopt;
  }
  if (!is_inline) return terminated_text(string->data, string->size);
  const char* text = reinterpret_cast<const char*>(&*string) + offsetof(Layout, capacity);
  if (text[string->size] != '\0') return std::nullopt;
  return std::string(text, string->size);
}

size_t Peek::std_string_size(Address at) const {
  return word(abi.old_strings ? word(at) - sizeof(OldStringHeader) : at + kWord);
}

bool Peek::has_vtable_without_type(Address object) const {
  // Around the first slot of a vtable. The slots of a class with a virtual destructor start with
  // the destructor's two forms. Only the second is sure to be the class's own code.
  struct Vtable {
    Address offset_to_top, type, destructor, deleting_destructor;
  };
  const Address first_slot = word(object);
  const auto vtable = value<Vtable>(first_slot - offsetof(Vtable, destructor));
  return vtable && vtable->offset_to_top == 0 && vtable->type == 0 &&
         are_in_one_library(first_slot, vtable->deleting_destructor);
}

bool Peek::is_a(Address object, const std::string& type_name) const {
  if (abi.without_rtti && has_vtable_without_type(object)) return true;
  return derives_from(word(word(object) - kWord), type_name, 0);
}

bool Peek::derives_from(Address type, const std::string& type_name, int depth) const {
  const auto name = c_string(word(type + kTypeName));
  if (!name || depth > kMaxBaseDepth) return false;
  if (name == type_name) return true;
  const auto kind = c_string(word(word(word(type) - kWord) + kTypeName));
  if (kind == kHasOneBase) return derives_from(word(type + kOnlyBase), type_name, depth + 1);
  if (kind != kHasManyBases) return false;
  const uint32_t bases = std::min(value<uint32_t>(type + kBaseCount).value_or(0), kMaxBases);
  for (uint32_t i = 0; i < bases; ++i) {
    if (derives_from(word(type + kBases + i * kBaseStride), type_name, depth + 1)) return true;
  }
  return false;
}

}  // namespace opscope
