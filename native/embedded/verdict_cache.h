// The checker's verdicts on disk, so that later processes need no child. They are in the same
// folder as those of src/opscope/_capture/child_check.py. A problem with the cache is never an
// error.
#pragma once

#include <optional>
#include <string>

namespace opscope::embedded {

// `key` names all that the verdict depends on.
std::optional<std::string> cached_verdict(const std::string& key);
void cache_verdict(const std::string& key, const std::string& verdict);

}  // namespace opscope::embedded
