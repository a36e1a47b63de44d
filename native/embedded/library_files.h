// Finds the files of the libraries that this process has loaded, so that a child can load them too.
#pragma once

#include <string>
#include <vector>

#include "preload/object.h"

namespace opscope::embedded {

// The object's absolute path, even if the process has changed its directory since it loaded it.
std::string path_of(const loaded_object& object);

// The object's table of segments, and its build id if it has one. These tell builds apart.
std::string identity_of(const loaded_object& object);

// Whether the object's file is still the one that was loaded. An upgrade may have replaced it.
bool is_unchanged_on_disk(const loaded_object& object);

// The libraries that the object needs, directly or not, each after those that it needs itself. The
// application may have found them in places that a child would not search.
std::vector<std::string> dependencies_of(const loaded_object& object);

}  // namespace opscope::embedded
