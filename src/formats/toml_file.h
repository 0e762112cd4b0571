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

  // `bytes` may be UTF-8, UTF-16 or Latin-1. `source` names the file in messages.
  TomlFile(std::string_view bytes, std::string source);

  const toml::table& top() const { return top_; }
  const std::string& source() const { return source_; }

  [[noreturn]] void refuse(const toml::node& place, std::string_view fault) const;

  // Returns a table's values under their names in `known`. Letter case, "-" for "_" and a plural
  // "s" make no difference. Any other key is refused, and the nearest known one is suggested.
  Fields fields_of(const toml::node& table, const std::vector<std::string>& known) const;

  // Returns an array's elements, or any other value as a list of one.
  static std::vector<const toml::node*> elements_of(const toml::node& value);

 private:
  std::string source_;
  toml::table top_;
};

// Reads a TOML file of up to 1 MiB. `what` names it in messages, as in "targets file".
std::string read_toml_bytes(const Path& path, std::string_view what);

}  // namespace dyno
