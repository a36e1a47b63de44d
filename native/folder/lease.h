// The lock by which a session holds a slot, which is a file of the folder.
//
// It is a lock of an open file description (F_OFD_SETLK). It ends however the process dies, it
// works across containers, and a reader can ask about it without taking it. A mapping of the file
// keeps the lock, so the session needs no descriptor. On overlayfs a mapping does not do that.
// There the session keeps its descriptor, and the lease is "fragile", because the application may
// close it.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "folder/files.h"
#include "recorder/storage.h"

namespace opscope::folder {

// Whether a session holds this file.
bool is_held(int descriptor);
// Takes a session's lock, unless somebody has it.
bool try_to_hold(int descriptor);

struct LockedFile {
  std::string path;
  Descriptor descriptor;
  struct stat status;
};

// Returns nothing if the file is held, is another user's, or is not a plain file.
std::optional<LockedFile> lock_existing(const std::string& path);
LockedFile create_locked(const std::string& path);

// The file must be mapped already. `path` is where readers find it, or will soon.
std::unique_ptr<Lease> lease_of(LockedFile file, const std::string& path);

}  // namespace opscope::folder
