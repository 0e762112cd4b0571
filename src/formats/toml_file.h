#pragma once

#include <toml++/toml.h>

#include <map>
#include <string>
#include <vector>

#include "base/os/files.h"

namespace dyno {

// A TOML file that a person wrote. Each mistake is a UsageError with its line.
class TomlFile {
 public:
  using Fields = std::map<std::string, const toml::node*>;

  // In any encoding that editors save.
  TomlFile(std::string_view bytes, std::string source);

  const toml::table& top() const { return top_; }
  const std::string& source() const { return source_; }

  [[noreturn]] void refuse(const toml::node& place, std::string_view fault) const;

  // By their known names. Letter case, "-" for "_" and a plural "s" make no difference; any other
  // key is refused, with the nearest that is known.
  Fields fields_of(const toml::node& table, const std::vector<std::string>& known) const;

  // An array's elements, or else the one value.
  static std::vector<const toml::node*> elements_of(const toml::node& value);

 private:
  std::string source_;
  toml::table top_;
};

// `what` names it for messages, as in "targets file".
std::string read_toml_bytes(const Path& path, std::string_view what);

}  // namespace dyno
