#pragma once

#include <optional>
#include <string>

#include "model/gguf_model.h"

namespace dyno {

// What a MODEL argument names: a file, or a synthetic model that is written only when needed.
class ModelSource {
 public:
  explicit ModelSource(std::string_view argument);

  const std::string& name() const { return name_; }  // As results show it.

  // Of a synthetic model, this has the header alone.
  const GgufModel& model() const { return *model_; }

  // The absolute path to hand to an engine. A synthetic model is written to the cache first.
  Path file() const;

 private:
  std::string name_;
  std::optional<GgufWriter> synthetic_;
  std::unique_ptr<GgufModel> model_;
};

}  // namespace dyno
