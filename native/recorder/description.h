// The description of a session: what a reader in another process needs besides the figures. The
// block holds it as JSON, which src/opscope/_block/metadata.py reads.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "recorder/block.h"

namespace opscope {

// All texts are UTF-8.
struct Description {
  std::string name, fingerprint, backend, level, timed_on = "host";
  std::vector<std::pair<std::string, std::string>> environment;  // Each value is JSON.
  // The axes of each input, as a JSON object; see src/opscope/_profile/dimensions.py.
  std::string dimensions = "{}";
  // How the runtime was set up, as a JSON object; see src/opscope/_profile/model_info.py.
  std::string options = "{}";
  // Tells apart sessions whose graphs differ, on a runtime that adds its operators only at the
  // first run. It is not written to the block.
  std::string graph_variant;
  // These may differ between the sessions of one block.
  std::string unused_providers = "{}";  // A JSON object; see src/opscope/_profile/model_info.py.
  std::string reason;
  uint64_t load_ns = 0;

  // The part that sessions must have in common to use the same block.
  std::string common_json() const;
  // The room to give the description, so that its reason may still change.
  uint64_t bytes_needed() const;
  void write_to(const Block& block, uint64_t sample_every) const;
};

std::string json_string(std::string_view text);

}  // namespace opscope
