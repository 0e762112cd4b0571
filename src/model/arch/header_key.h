#pragma once

#include <cstdint>
#include <string_view>
#include <variant>
#include <vector>

namespace dyno {

// One key of a synthetic model's header. Its name leaves out the architecture's prefix.
struct HeaderKey {
  std::string_view name;
  std::variant<int, float, bool, std::vector<int32_t>> value;
};

using HeaderKeys = std::vector<HeaderKey>;

}  // namespace dyno
