# The settings' rules and their environment variables; see native/recorder/settings.h.

cdef extern from "recorder/settings.h" namespace "opscope":
    enum SettingKind "opscope::SettingRule::Kind":
        kCount "opscope::SettingRule::kCount"
        kSwitch "opscope::SettingRule::kSwitch"

    cppclass SettingRule:
        string name, wanted
        SettingKind kind
        uint64_t least, most, usual

    cppclass GivenSetting:
        string text
        cpp_bool is_valid
        uint64_t number

    const vector[SettingRule]& setting_rules() except +
    GivenSetting from_environment(const SettingRule&) except +


def rules_of_settings():
    cdef vector[SettingRule] rules = setting_rules()
    return {
        rule.name.decode(): (
            rule.wanted.decode(),
            range(rule.least, rule.most + 1) if rule.kind == kCount else None,
            rule.usual,
        )
        for rule in rules
    }


def settings_in_environment():
    cdef vector[SettingRule] rules = setting_rules()
    cdef GivenSetting given
    found = {}
    for rule in rules:
        given = from_environment(rule)
        if not given.text.empty():
            text = os.fsdecode(given.text)
            value = given.number if rule.kind in (kCount, kSwitch) else text
            found[rule.name.decode()] = text, value if given.is_valid else None
    return found
