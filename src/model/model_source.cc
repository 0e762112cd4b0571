#include "model/model_source.h"

#include <algorithm>

#include "base/environment.h"
#include "base/error.h"
#include "base/progress.h"
#include "base/text.h"
#include "base/units.h"
#include "model/synthetic.h"

namespace dyno {
namespace {

// Raise it when the same name would give other weights, so that no stale file is measured.
constexpr std::string_view kSyntheticFolder = "synthetic-1";

bool names_synthetic_model(std::string_view text) {
  return to_lower(text).starts_with(kSyntheticPrefix);
}

Path existing_file(std::string_view argument) {
  const Path path = expand_home(argument);
  std::error_code ignored;
  const auto type = std::filesystem::status(path, ignored).type();
  if (type == std::filesystem::file_type::not_found) {
    throw Error(
        "the model file '{}' does not exist. Give the path of a GGUF file, or try "
        "synthetic:SmolLM2-135M, which needs no download.",
        path.string());
  }
  if (type == std::filesystem::file_type::directory) {
    throw Error("{} is a folder. Give the path of a .gguf file.", path.string());
  }
  return std::filesystem::absolute(path);
}

bool holds_exactly(const Path& path, const GgufWriter& writer) {
  try {
    const MappedFile file(path);
    return std::ssize(file.bytes()) == writer.file_bytes() &&
           file.bytes().starts_with(writer.header());
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

ModelSource::ModelSource(std::string_view argument) {
  if (names_synthetic_model(argument)) {
    const SyntheticModel synthetic = parse_synthetic(argument);
    name_ = synthetic.name();
    std::string file_name = name_ + ".gguf";
    std::replace(file_name.begin(), file_name.end(), ':', '_');
    synthetic_ = describe_synthetic(synthetic);
    model_ =
        std::make_unique<GgufModel>(*synthetic_, cache_folder() / kSyntheticFolder / file_name);
    return;
  }
  model_ = std::make_unique<GgufModel>(existing_file(argument));
  // A file from `model synth` stays labelled as synthetic whatever it is called.
  const std::string_view own_name = model_->metadata().text("general.name").value_or("");
  name_ = names_synthetic_model(own_name) ? std::string(own_name) : model_name_of(model_->path());
}

Path ModelSource::file() const {
  const Path& path = model_->path();
  if (synthetic_ && !holds_exactly(path, *synthetic_)) {
    print_note(fmt::format("Writing {} ({}) to {}", name_, format_bytes(synthetic_->file_bytes()),
                           path.parent_path().string()));
    synthetic_->write(path);
  }
  return path;
}

}  // namespace dyno
