#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

namespace dyno {

// An OpenEnum keeps names that this version does not know. Stored runs and other people's runtimes
// may hold such names, and they are written back as they were read.
//
// `Enum` ends with kOther, and `name_of(Enum)` gives the name of each value before it.
template <class Enum>
class OpenEnum {
 public:
  OpenEnum() = default;
  OpenEnum(Enum value) : value_(value) {}

  static OpenEnum parse(std::string_view name) {
    for (int index = 0; index < static_cast<int>(Enum::kOther); ++index) {
      if (name_of(static_cast<Enum>(index)) == name) return static_cast<Enum>(index);
    }
    OpenEnum other;
    other.other_name_ = name;
    return other;
  }

  Enum value() const { return value_; }
  std::string name() const {
    return value_ == Enum::kOther ? other_name_ : std::string(name_of(value_));
  }
  bool empty() const { return value_ == Enum::kOther && other_name_.empty(); }

  bool operator==(const OpenEnum&) const = default;
  bool operator<(const OpenEnum& other) const { return name() < other.name(); }

 private:
  Enum value_ = Enum::kOther;
  std::string other_name_;
};

// Formats anything that has a name().
struct NameFormatter : fmt::formatter<std::string> {
  template <class Named>
  auto format(const Named& named, fmt::format_context& context) const {
    return fmt::formatter<std::string>::format(named.name(), context);
  }
};

}  // namespace dyno

template <class Enum>
struct fmt::formatter<dyno::OpenEnum<Enum>> : dyno::NameFormatter {};
