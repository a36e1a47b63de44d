// Helpers for learning a private offset: try every possible offset, and accept the result only if
// exactly one offset matches.
#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>
#include <vector>

namespace opscope {

template <class T>
T the_only(const std::vector<T>& candidates, const std::string& what) {
  if (candidates.size() == 1) return candidates.front();
  throw std::runtime_error("found " + std::to_string(candidates.size()) + " candidates for " +
                           what);
}

template <class Fits>
std::vector<size_t> offsets_where(size_t end, size_t step, Fits fits) {
  std::vector<size_t> offsets;
  for (size_t offset = 0; offset < end; offset += step) {
    if (fits(offset)) offsets.push_back(offset);
  }
  return offsets;
}

}  // namespace opscope
