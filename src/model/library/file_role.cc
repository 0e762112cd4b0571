#include "model/library/file_role.h"

#include <algorithm>

#include "base/text.h"

namespace dyno {
namespace {

struct RoleWord {
  std::string_view word;
  FileRole role;
};

// These are the keywords of llama.cpp's common/download.cpp. It matches them in lower case only,
// so "X-MTP-Q4_K_M", a model that includes its draft layer, stays a model.
constexpr RoleWord kFileNameKeywords[] = {{"mtp-", FileRole::kDraft},
                                          {"dflash-", FileRole::kDraft},
                                          {"eagle3-", FileRole::kDraft},
                                          {"dspark-", FileRole::kDraft},
                                          {"imatrix", FileRole::kImportanceMatrix}};

constexpr RoleWord kGeneralTypes[] = {{"imatrix", FileRole::kImportanceMatrix},
                                      {"mmproj", FileRole::kProjector},
                                      {"adapter", FileRole::kAdapter}};

constexpr RoleWord kAuxiliaryArchitectures[] = {{"clip", FileRole::kProjector},
                                                {"dflash", FileRole::kDraft},
                                                {"dspark", FileRole::kDraft},
                                                {"eagle3", FileRole::kDraft},
                                                {"gemma4-assistant", FileRole::kDraft}};

bool has_first_layer(const GgufModel& header) {
  return std::any_of(header.tensors().begin(), header.tensors().end(),
                     [](const Tensor& tensor) { return tensor.name.starts_with("blk.0."); });
}

std::string_view describe_role(FileRole role) {
  switch (role) {
    case FileRole::kDraft:
      return "a draft for speculative decoding";
    case FileRole::kImportanceMatrix:
      return "an importance matrix for quantizing";
    case FileRole::kProjector:
      return "a multimodal projector";
    case FileRole::kAdapter:
      return "a LoRA adapter";
    case FileRole::kVocabulary:
      return "a bare vocabulary";
    case FileRole::kModel:
      break;
  }
  return "a model";
}

}  // namespace

std::optional<NamedRole> role_by_name(const Path& path) {
  const std::string name = path.filename().string();
  const std::string lower = to_lower(name);
  if (!lower.ends_with(".gguf")) return std::nullopt;
  if (lower.find("mmproj") != std::string::npos) return NamedRole{FileRole::kProjector};
  if (lower.starts_with("ggml-vocab")) return NamedRole{FileRole::kVocabulary};
  NamedRole named;
  for (const auto& [keyword, role] : kFileNameKeywords) {
    if (lower.starts_with(keyword)) return NamedRole{role};
    if (name.find(keyword) != std::string::npos) named = {role, /*is_doubtful=*/true};
  }
  return named;
}

bool has_mtp_layers(const GgufModel& header) {
  const std::string_view architecture = header.metadata().text("general.architecture").value_or("");
  if (header.metadata().number(fmt::format("{}.nextn_predict_layers", architecture)) > 0) {
    return true;
  }
  return std::any_of(header.tensors().begin(), header.tensors().end(), [](const Tensor& tensor) {
    return tensor.name.find("nextn.") != std::string_view::npos;
  });
}

FileRole role_by_header(const GgufModel& header) {
  for (const auto& [type, role] : kGeneralTypes) {
    if (header.metadata().text("general.type") == type) return role;
  }
  for (const auto& [architecture, role] : kAuxiliaryArchitectures) {
    if (header.metadata().text("general.architecture") == architecture) return role;
  }
  // An MTP draft has its model's architecture, but only the layers that predict further tokens.
  return has_mtp_layers(header) && !has_first_layer(header) ? FileRole::kDraft : FileRole::kModel;
}

std::string explain_role(std::string_view name, FileRole role) {
  return fmt::format("{} is {}, not a model. Give the model that it belongs to.", name,
                     describe_role(role));
}

void require_model(const GgufModel& header, std::string_view name) {
  const FileRole role = role_by_header(header);
  if (role != FileRole::kModel) throw NotAModel("{}", explain_role(name, role));
}

}  // namespace dyno
