#include "recorder/settings.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "recorder/text.h"

namespace opscope {
namespace {

SettingRule count(const char* name, uint64_t least, uint64_t most, uint64_t usual) {
  return {name,  SettingRule::kCount,
          least, most,
          usual, "a whole number from " + with_commas(least) + " to " + with_commas(most)};
}

// std::toupper would depend on the application's locale.
std::string in_capitals(std::string text) {
  for (char& letter : text) letter -= letter >= 'a' && letter <= 'z' ? 'a' - 'A' : 0;
  return text;
}

bool is_one_of(const std::string& text, std::initializer_list<const char*> choices) {
  return std::find(choices.begin(), choices.end(), text) != choices.end();
}

// Takes a number as Python writes it, with a plus sign or with underscores between digits.
bool parse_count(std::string text, uint64_t& number) {
  if (text[0] == '+') text.erase(0, 1);
  if (text.empty() || text.front() == '_' || text.back() == '_') return false;
  text.erase(std::remove(text.begin(), text.end(), '_'), text.end());
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

}  // namespace

const std::vector<SettingRule>& setting_rules() {
  // Never destroyed, because a session may start while the process exits.
  static const auto* const rules = new std::vector<SettingRule>{
      {"name", SettingRule::kText, 0, 0, 0, "a text that is not empty"},
      count("buffer_events", 1, 1 << 24, 1 << 17),
      count("sample_every", 1, uint64_t{1} << 31, 1),
      count("slow_runs", 0, 1024, 32),
      {"directory", SettingRule::kText, 0, 0, 0, "a path"},
      count("folder_bytes", 1, uint64_t{1} << 62, 0),  // 0 stands for a share of the file system.
      {"capture", SettingRule::kLevel, 0, 0, 0, "one of auto, native, builtin, runs"},
      {"disable", SettingRule::kSwitch, 0, 1, 0, "1 or 0"},
  };
  return *rules;
}

std::string variable_of(const SettingRule& rule) { return "OPSCOPE_" + in_capitals(rule.name); }

GivenSetting from_environment(const SettingRule& rule) {
  constexpr const char* kSpaces = " \t\n\v\f\r";
  const char* const value = std::getenv(variable_of(rule).c_str());
  GivenSetting given{value ? value : ""};
  std::string& text = given.text;
  text.erase(0, text.find_first_not_of(kSpaces));
  text.erase(text.find_last_not_of(kSpaces) + 1);
  if (text.empty()) return given;
  switch (rule.kind) {
    case SettingRule::kCount:
      given.is_valid = parse_count(text, given.number) && given.number >= rule.least &&
                       given.number <= rule.most;
      break;
    case SettingRule::kText:
      given.is_valid = true;
      break;
    case SettingRule::kLevel:
      given.is_valid = is_one_of(text, {"auto", "native", "builtin", "runs"});
      break;
    case SettingRule::kSwitch:
      given.number = is_one_of(in_capitals(text), {"1", "TRUE", "YES"});
      given.is_valid = given.number || is_one_of(in_capitals(text), {"0", "FALSE", "NO"});
  }
  return given;
}

}  // namespace opscope
