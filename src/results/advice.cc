#include "results/advice.h"

#include <array>

namespace dyno {

std::string_view name_of(AdviceCode code) {
  static constexpr std::array kNames{"roof",
                                     "near-roof",
                                     "no-vector-instructions",
                                     "too-many-threads",
                                     "too-few-threads",
                                     "partial-offload",
                                     "gpu-unused",
                                     "plugin",
                                     "kv-cache",
                                     "layout",
                                     "different-tests",
                                     "quant",
                                     "swapping",
                                     "throttling",
                                     "drift",
                                     "other-load",
                                     "capacity",
                                     "knee",
                                     "lost-cache",
                                     "speculation",
                                     "energy-counters",
                                     "better-settings",
                                     "defaults-stand",
                                     "unconfirmed",
                                     "no-settings",
                                     "modelfile",
                                     "command",
                                     "overridden"};
  static_assert(kNames.size() == static_cast<size_t>(AdviceCode::kOther));
  return kNames.at(static_cast<size_t>(code));
}

}  // namespace dyno
