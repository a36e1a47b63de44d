// Runs a runtime's self-check in a child process, where a crash does no harm. The child is the
// checker, a small program that loads the runtime's library. The application runs no canary.
#pragma once

#include <cstring>
#include <stdexcept>
#include <string>
#include <type_traits>

namespace opscope::embedded {

// Returns what `check_<runtime>` (runtimes.h) returns for the library that holds `address`, or
// throws std::runtime_error with the cause. The verdict is cached, in the process and on disk.
// Any thread may call this.
std::string checked_layout(const std::string& runtime, const void* address,
                           const std::string& level);

template <class Layout>
std::string bytes_of(const Layout& layout) {
  static_assert(std::is_trivially_copyable_v<Layout>);
  return {reinterpret_cast<const char*>(&layout), sizeof layout};
}

template <class Layout>
Layout from_bytes(const std::string& bytes) {
  static_assert(std::is_trivially_copyable_v<Layout>);
  if (bytes.size() != sizeof(Layout)) throw std::runtime_error("the layout has the wrong size");
  Layout layout;
  std::memcpy(&layout, bytes.data(), sizeof layout);
  return layout;
}

}  // namespace opscope::embedded
