// The recording folder, as a writer sees it. docs/recording-folder.md has its rules.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "recorder/storage.h"

namespace opscope {

// `budget` is the most bytes that the folder's slots may take, or 0 for the default. A relative
// path is resolved now, because the process may change its directory. This does not touch the
// folder: every problem with it is reported by `claim`.
std::unique_ptr<Storage> folder_at(const std::string& path, uint64_t budget);

// Whether the folder's files are written to a disk, and not only to memory.
bool is_on_a_disk(const std::string& path);

// Whether a session holds the slot that this descriptor refers to. Asking takes no lock.
bool is_slot_held(int descriptor);

// Locks the slot that this descriptor refers to, unless a session holds it. From then on nobody
// writes to the slot, until the descriptor is closed. It must be open for reading and writing.
bool seize_slot(int descriptor);

}  // namespace opscope
