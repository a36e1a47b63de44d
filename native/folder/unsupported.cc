// Stands in for the rest of this directory on systems other than Linux.
#include <stdexcept>

#include "folder/folder.h"

#if !defined(__linux__)

namespace opscope {

std::unique_ptr<Storage> folder_at(const std::string&, uint64_t) {
  struct NoFolder : Storage {
    void claim(const Tenant&) override {
      throw std::runtime_error("recording to a folder needs Linux");
    }
  };
  return std::make_unique<NoFolder>();
}

bool is_on_a_disk(const std::string&) { return false; }
bool is_slot_held(int) { return false; }
bool seize_slot(int) { return false; }

}  // namespace opscope

#endif
