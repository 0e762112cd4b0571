#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backends/speculation.h"
#include "model/library/model_source.h"

// Finds what could draft tokens for a model.
namespace dyno {

struct Drafter {
  Speculation kind;
  Path file{};  // It is empty for the model's own layers.
};

// Gives the model's own draft layers, and either the named draft or the likeliest ones that lie
// beside the model or in the library. Throws if the named one does not suit the model.
std::vector<Drafter> find_drafters(const ModelSource& source,
                                   const std::optional<std::string>& named, Reporter& reporter);

}  // namespace dyno
