#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <type_traits>
#include <variant>

namespace dyno {

using Property = std::variant<int64_t, double, bool, std::string>;

// A Key gives the name and the type of a property that we write ourselves.
template <class Value>
struct Key {
  const char* name;
};

// A result's settings or metrics, or a machine's facts. Ours are reached through a Key. Other
// tools' columns, whose names and types we do not choose, are reached by name.
class Properties : public std::map<std::string, Property> {
 public:
  using map::map;

  template <class Value>
  bool has(Key<Value> key) const {
    return contains(key.name);
  }

  template <class Value>
  void set(Key<Value> key, std::type_identity_t<Value> value) {
    insert_or_assign(key.name, std::move(value));
  }

  template <class Value>
  void remove(Key<Value> key) {
    erase(key.name);
  }

  // JSON does not tell 2.0 from 2, so a number of either type is read as the key's type.
  std::optional<double> get(Key<double> key) const;
  std::optional<int64_t> get(Key<int64_t> key) const;
  std::optional<bool> get(Key<bool> key) const;
  std::optional<std::string> get(Key<std::string> key) const;

  // Removes a property and gives its value. A property of another type stays where it is.
  template <class Value>
  std::optional<Value> take(Key<Value> key) {
    std::optional<Value> value = get(key);
    if (value) remove(key);
    return value;
  }

  // Gives the value as it is shown, or an empty string if it is absent.
  template <class Value>
  std::string text(Key<Value> key) const;
};

// These two read another tool's column. The text is empty when the column is absent.
std::string property_text(const Properties& properties, const std::string& name);
std::optional<double> property_number(const Properties& properties, const std::string& name);

template <class Value>
std::string Properties::text(Key<Value> key) const {
  return property_text(*this, key.name);
}

}  // namespace dyno
