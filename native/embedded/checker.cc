#include "embedded/checker.h"

#include <dlfcn.h>
#include <unistd.h>

#include <stdexcept>
#include <string>

#include "embedded/runtimes.h"
#include "embedded/warn.h"

namespace opscope::embedded {
namespace {

// In rare cases, stale data on the heap makes the search for an offset ambiguous.
constexpr int kAttempts = 3;

void tell(std::string_view text) {
  if (write(OPSCOPE_VERDICT_DESCRIPTOR, text.data(), text.size()) < 0) _exit(1);
}

std::string verdict_on(std::string_view runtime, const char* level, const loaded_object& library) {
  const auto check = runtime == "tflite" ? check_tflite : check_onnxruntime;
  for (int attempt = 1;; ++attempt) {
    try {
      return std::string(kPassed) + check(library, level);
    } catch (const std::exception&) {
      if (attempt < kAttempts) continue;
      return std::string(kFailed) + "the self-check failed: " + cause_of_exception();
    }
  }
}

}  // namespace

void run_self_check(const char* runtime, const char* level, void* library) noexcept {
  link_map* map;
  loaded_object object;
  if (dlinfo(library, RTLD_DI_LINKMAP, &map) || !object_at(map->l_ld, &object)) return;
  tell(kBegan);
  tell(verdict_on(runtime, level, object));
}

}  // namespace opscope::embedded
