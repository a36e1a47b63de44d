#include "tflite/xnnpack_entry.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "tflite/xnnpack_scan.h"

namespace opscope::tflite {
namespace {

using Init = decltype(xnnpack_kernel::init);

constexpr size_t kMaxLibraries = 8;

Init originals[kMaxLibraries];
size_t watched = 0;
thread_local Hook* expecting = nullptr;

template <size_t I>
void* init(void* context, const char* parameters, size_t length) {
  if (expecting) expecting->enter(static_cast<Context*>(context), I + 1);
  return originals[I](context, parameters, length);
}

template <size_t... I>
constexpr std::array<Init, kMaxLibraries> make_inits(std::index_sequence<I...>) {
  return {init<I>...};
}
constexpr auto kInits = make_inits(std::make_index_sequence<kMaxLibraries>());

// The loader protects only the whole pages of RELRO. The rest shares a page with writable data.
bool is_protected(const dl_phdr_info& library, Address page, Address page_bytes) {
  return std::any_of(library.dlpi_phdr, library.dlpi_phdr + library.dlpi_phnum, [&](auto& header) {
    return header.p_type == PT_GNU_RELRO &&
           page + page_bytes <= library.dlpi_addr + header.p_vaddr + header.p_memsz;
  });
}

void watch(const dl_phdr_info& library) {
  xnnpack_kernel* const kernel =
      find_xnnpack_kernel(library.dlpi_addr, library.dlpi_phdr, library.dlpi_phnum);
  if (!kernel || std::count(kInits.begin(), kInits.end(), kernel->init)) return;
  const Address page_bytes = sysconf(_SC_PAGESIZE), page = address_of(kernel) & -page_bytes;
  void* const start = reinterpret_cast<void*>(page);
  if (watched == kMaxLibraries || mprotect(start, page_bytes, PROT_READ | PROT_WRITE) != 0) return;
  const size_t slot = watched++;
  originals[slot] = kernel->init;
  // A release store, because another thread may be making an interpreter.
  __atomic_store_n(&kernel->init, kInits[slot], __ATOMIC_RELEASE);
  if (is_protected(library, page, page_bytes)) mprotect(start, page_bytes, PROT_READ);
}

}  // namespace

size_t watch_xnnpack_in(const std::string& folder) {
  const auto visit = [](dl_phdr_info* library, size_t, void* given) {
    const std::string& prefix = *static_cast<const std::string*>(given);
    if (std::string_view(library->dlpi_name).substr(0, prefix.size()) == prefix) watch(*library);
    return 0;
  };
  dl_iterate_phdr(visit, const_cast<std::string*>(&folder));
  return watched;
}

Hook* expect_partitions(Hook* hook) noexcept { return std::exchange(expecting, hook); }

}  // namespace opscope::tflite
