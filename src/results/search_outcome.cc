#include "results/search_outcome.h"

#include <array>

namespace dyno {

std::string_view name_of(SearchStage stage) {
  static constexpr std::array kNames{"search", "confirmation", "audit"};
  static_assert(kNames.size() == static_cast<size_t>(SearchStage::kOther));
  return kNames.at(static_cast<size_t>(stage));
}

}  // namespace dyno
