#include "formats/toml_file.h"

#include <algorithm>
#include <cerrno>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace dyno {
namespace {

constexpr int64_t kLargestTomlBytes = kMebibyte;
constexpr int kMaxKeyParts = 16;

std::string plain_key(std::string_view key) {
  std::string name = to_lower(trim(key));
  std::replace(name.begin(), name.end(), '-', '_');
  if (name.ends_with('s')) name.pop_back();
  return name;
}

// Returns the length of the comment or the quoted text that starts here, or else 1.
size_t toml_token_length(std::string_view text) {
  if (text[0] == '#') return std::min(text.size(), text.find('\n'));
  if (text[0] != '"' && text[0] != '\'') return 1;
  const std::string_view quote = text.substr(0, text.starts_with(std::string(3, text[0])) ? 3 : 1);
  size_t end = quote.size();
  while (end < text.size() && !text.substr(end).starts_with(quote)) {
    end += text[end] == '\\' && quote[0] == '"' ? 2 : 1;
  }
  // Text between three quotes may end in more of them.
  return std::min(text.size(), quote.size() == 1 ? end + 1 : text.find_first_not_of(quote, end));
}

// toml++ limits the nesting of brackets, but overflows its stack on a key such as a.a.a.a...
bool has_too_deep_key(std::string_view text) {
  for (int parts = 1; !text.empty(); text.remove_prefix(toml_token_length(text))) {
    if (text[0] == '.' && ++parts > kMaxKeyParts) return true;
    if (text[0] == '\n' || text[0] == ',' || text[0] == '=') parts = 1;
  }
  return false;
}

}  // namespace

TomlFile::TomlFile(std::string_view bytes, std::string source) : source_(std::move(source)) {
  const std::string text = decode_text_file(bytes);
  if (has_too_deep_key(text)) {
    throw UsageError(
        "{} has a key nested beyond the limit of {} parts, or text with no quotes around it.",
        source_, kMaxKeyParts);
  }
  try {
    top_ = toml::parse(text);
  } catch (const toml::parse_error& failure) {
    throw UsageError("{}, line {}: this is not valid TOML: {}. Text goes in straight quotes.",
                     source_, failure.source().begin.line, failure.description());
  }
}

void TomlFile::refuse(const toml::node& place, std::string_view fault) const {
  throw UsageError("{}, line {}: {}", source_,
                   std::max<toml::source_index>(1, place.source().begin.line), fault);
}

TomlFile::Fields TomlFile::fields_of(const toml::node& table,
                                     const std::vector<std::string>& known) const {
  if (!table.is_table()) {
    refuse(table, fmt::format("this must be a table, with keys among: {}.", join(known, ", ")));
  }
  Fields fields;
  for (const auto& [key, value] : *table.as_table()) {
    const std::string plain = plain_key(key.str());
    const auto name = std::find_if(known.begin(), known.end(), [&](const std::string& candidate) {
      return plain_key(candidate) == plain;
    });
    if (name == known.end()) {
      const std::optional<std::string> closest = closest_word(key.str(), known);
      refuse(value, fmt::format("'{}' is not a key here. {}Use: {}.", key.str(),
                                closest ? fmt::format("Did you mean '{}'? ", *closest) : "",
                                join(known, ", ")));
    }
    if (!fields.emplace(*name, &value).second) {
      refuse(value, fmt::format("'{}' is spelled in two ways. Keep to one.", *name));
    }
  }
  return fields;
}

std::vector<const toml::node*> TomlFile::elements_of(const toml::node& value) {
  if (!value.is_array()) return {&value};
  std::vector<const toml::node*> elements;
  for (const toml::node& element : *value.as_array()) elements.push_back(&element);
  return elements;
}

std::string read_toml_bytes(const Path& path, std::string_view what) {
  std::optional<std::string> bytes = read_file(path, kLargestTomlBytes + 1);
  if (!bytes) {
    throw UsageError("cannot read the {} {}: {}. Give the path of a TOML file.", what,
                     path.string(), describe_errno(errno));
  }
  if (std::ssize(*bytes) > kLargestTomlBytes) {
    throw UsageError("{} is beyond the limit of 1 MiB for a {}.", path.string(), what);
  }
  return std::move(*bytes);
}

}  // namespace dyno
