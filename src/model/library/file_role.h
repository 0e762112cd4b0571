#pragma once

#include <optional>
#include <string>

#include "base/error.h"
#include "model/gguf/gguf_model.h"

// Tells models from the other GGUF files that are published beside them.
namespace dyno {

enum class FileRole { kModel, kDraft, kImportanceMatrix, kProjector, kAdapter, kVocabulary };

struct NamedRole {
  FileRole role = FileRole::kModel;
  // The keyword is inside the name, as in "X-imatrix-Q4_K_M", where some real models have it too.
  bool is_doubtful = false;
};

// Judges by the file's own name, never its folder's. Returns nothing unless it ends in .gguf.
std::optional<NamedRole> role_by_name(const Path& path);

FileRole role_by_header(const GgufModel& header);

// Whether the file has layers for multi-token prediction (MTP), which some models include.
bool has_mtp_layers(const GgufModel& header);

// Tells the user what the file is, and what to give instead. `role` must not be kModel.
std::string explain_role(std::string_view name, FileRole role);

class NotAModel : public Error {
 public:
  using Error::Error;
};

// Throws NotAModel unless the header is that of a model.
void require_model(const GgufModel& header, std::string_view name);

}  // namespace dyno
