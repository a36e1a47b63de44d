#include "recorder/description.h"

#include "recorder/text.h"

namespace opscope {

std::string json_string(std::string_view text) {
  std::string json = "\"";
  for (const char byte : text) {
    if (byte == '"' || byte == '\\') json += '\\';
    if (static_cast<unsigned char>(byte) >= ' ') {
      json += byte;
    } else {
      json += std::string("\\u00") + "01"[byte / 16] + "0123456789abcdef"[byte % 16];
    }
  }
  return json + '"';
}

std::string Description::common_json() const {
  std::string facts;
  for (const auto& [key, value] : environment) {
    facts += (facts.empty() ? "" : ",") + json_string(key) + ':' + value;
  }
  return "\"model\":{\"name\":" + json_string(name) +
         ",\"fingerprint\":" + json_string(fingerprint) + "},\"backend\":" + json_string(backend) +
         ",\"capture\":" + json_string(level) + ",\"timed_on\":" + json_string(timed_on) +
         ",\"environment\":{" + facts + "},\"dimensions\":" + dimensions +
         ",\"options\":" + options;
}

uint64_t Description::bytes_needed() const {
  return common_json().size() + unused_providers.size() + json_string(reason).size() + 1024;
}

void Description::write_to(const Block& block, uint64_t sample_every) const {
  const uint64_t room = block.sizes.about_bytes;
  const std::string start = '{' + common_json() + ",\"unused_providers\":" + unused_providers +
                            ",\"sample_every\":" + std::to_string(sample_every) +
                            ",\"load_ns\":" + std::to_string(load_ns) + ",\"capture_reason\":";
  std::string_view shown = reason;
  while (!shown.empty() && start.size() + json_string(shown).size() >= room) {
    shown = truncate_utf8(shown, shown.size() / 2);
  }
  const std::string json = start + json_string(shown) + '}';
  if (json.size() > room) return;
  // The top bits count the changes, so that a reader notices two of them in a row.
  Cell& about = block.counters[0].about;
  const uint64_t change = (about.get() >> 32) + 1;
  std::atomic_thread_fence(std::memory_order_release);
  json.copy(&block.about[change % 2 * room], json.size());
  about.publish(change << 32 | json.size());  // Releases the text.
}

}  // namespace opscope
