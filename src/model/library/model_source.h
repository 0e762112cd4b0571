#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/os/file_lock.h"
#include "base/reporter.h"
#include "model/gguf/gguf_model.h"

namespace dyno {

// What a MODEL argument names: a file, a model in the usual folders or on Hugging Face, or a
// synthetic one that is written only when needed.
class ModelSource {
 public:
  enum class Accept { kModelOnly, kAnyGguf };

  // Throws ModelNotFound for a name that a server might still know, and NotAModel for a draft or
  // another file that only goes with a model.
  ModelSource(std::string_view argument, Reporter& reporter, Accept accept = Accept::kModelOnly);

  // Stands for a model that only a server has. model() and file() throw Unavailable, with
  // `why_no_file`.
  ModelSource(std::string name, std::string why_no_file)
      : name_(std::move(name)), why_no_file_(std::move(why_no_file)) {}

  // Returns the name under which results show the model.
  const std::string& name() const { return name_; }

  // Whether it names a synthetic model, whose file is made on demand.
  bool is_synthetic() const { return synthetic_.has_value(); }

  // For a synthetic model, the returned object has the header but no weights.
  const GgufModel& model() const;
  // Returns null if the model has no file here.
  const GgufModel* header() const { return model_.get(); }

  // Returns the absolute path to hand to an engine. A synthetic model is written to the cache
  // first, and `clean` leaves it there as long as this object lives.
  Path file() const;

 private:
  Reporter* reporter_ = nullptr;  // It is null for a model that only a server has.
  std::string name_;
  std::string why_no_file_;
  std::optional<GgufWriter> synthetic_;
  std::unique_ptr<GgufModel> model_;
  mutable FileLock hold_;  // This shared lock keeps `clean` from a synthetic model's file.
};

// Whether the file's header is that of the synthetic model which the cache keeps under this name.
bool is_cached_synthetic_model(const Path& path);

}  // namespace dyno
