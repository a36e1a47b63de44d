// The settings of a recording, their limits, and their environment variables.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace opscope {

// The variable of a setting is OPSCOPE_ and its name in capitals.
struct SettingRule {
  enum Kind { kCount, kText, kLevel, kSwitch };

  std::string name;
  Kind kind;
  uint64_t least, most, usual;  // For a count. `usual` is its default.
  std::string wanted;           // Completes the sentence "It must be ...".
};

const std::vector<SettingRule>& setting_rules();
std::string variable_of(const SettingRule& rule);

// What the environment says of one setting.
struct GivenSetting {
  std::string text;  // Without spaces around it. It is empty if the variable is not set.
  bool is_valid = false;
  uint64_t number = 0;  // For a count or a switch.
};

GivenSetting from_environment(const SettingRule& rule);

}  // namespace opscope
