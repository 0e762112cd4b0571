#pragma once

#include <optional>
#include <string>

#include "model/gguf/gguf_model.h"

namespace dyno {

// What a MODEL argument names: a file, a model in the usual folders or on Hugging Face, or a
// synthetic one that is written only when needed.
class ModelSource {
 public:
  enum class Accept { kModelOnly, kAnyGguf };

  // Throws ModelNotFound for a name that a server might still know, and NotAModel for a draft or
  // another file that only goes with a model.
  explicit ModelSource(std::string_view argument, Accept accept = Accept::kModelOnly);

  // A model that is on no disk here. model() and file() throw Unavailable, with `why_no_file`.
  ModelSource(std::string name, std::string why_no_file)
      : name_(std::move(name)), why_no_file_(std::move(why_no_file)) {}

  const std::string& name() const { return name_; }  // As results show it.

  // Of a synthetic model, this has the header alone.
  const GgufModel& model() const;
  const GgufModel* header() const { return model_.get(); }  // Null without a file.

  // The absolute path to hand to an engine. A synthetic model is written to the cache first, and
  // `clean` leaves it there as long as this object lives.
  Path file() const;

 private:
  std::string name_;
  std::string why_no_file_;
  std::optional<GgufWriter> synthetic_;
  std::unique_ptr<GgufModel> model_;
  mutable FileDescriptor hold_;  // A shared lock on a synthetic model's file.
};

// Whether the file's header is that of the synthetic model which the cache keeps under this name.
bool is_cached_synthetic_model(const Path& path);

}  // namespace dyno
