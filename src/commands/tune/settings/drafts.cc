#include "commands/tune/settings/drafts.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "model/library/file_role.h"
#include "model/library/model_library.h"

namespace dyno {
namespace {

constexpr size_t kMaxFoundDrafts = 2;
// A draft with more of the model's parameters than this costs more than it can save.
constexpr double kLargestDraftShare = 0.4;

// llama.cpp lets vocabularies differ in their first few tokens, and by some padding at the end.
bool shares_vocabulary(const GgufModel& model, const GgufModel& draft) {
  constexpr int64_t kUncheckedTokens = 5;
  constexpr int64_t kMaxPadding = 128;
  const std::vector<std::string_view> ours = model.metadata().texts("tokenizer.ggml.tokens");
  const std::vector<std::string_view> theirs = draft.metadata().texts("tokenizer.ggml.tokens");
  const int64_t common = std::min(std::ssize(ours), std::ssize(theirs));
  return common > kUncheckedTokens &&
         std::abs(std::ssize(ours) - std::ssize(theirs)) <= kMaxPadding &&
         std::equal(ours.begin() + kUncheckedTokens, ours.begin() + common,
                    theirs.begin() + kUncheckedTokens);
}

Path folder_of(const GgufModel& model) {
  return std::filesystem::absolute(model.path()).parent_path();
}

Speculation kind_of(const GgufModel& draft) {
  if (role_by_header(draft) != FileRole::kDraft) return Speculation::kDraft;
  for (const Speculation kind :
       {Speculation::kEagle3, Speculation::kDflash, Speculation::kDspark}) {
    if (draft.metadata().text("general.architecture") == name_of(kind)) return kind;
  }
  return Speculation::kMtp;
}

// A file that only drafts is trained for one model, so it is taken only from beside that model.
bool suits(const GgufModel& model, const GgufModel& draft) {
  const FileRole role = role_by_header(draft);
  const bool is_small = static_cast<double>(draft.parameters()) <=
                        kLargestDraftShare * static_cast<double>(model.parameters());
  const bool is_beside = folder_of(draft) == folder_of(model);
  return ((role == FileRole::kModel && is_small) || (role == FileRole::kDraft && is_beside)) &&
         shares_vocabulary(model, draft);
}

std::vector<Drafter> search_for_drafts(const GgufModel& model) {
  std::set<Path> files;
  for (const LibraryModel& found : list_library()) files.insert(found.path);
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder_of(model), ignored)) {
    if (to_lower(entry.path().extension().string()) == ".gguf") files.insert(entry.path());
  }
  // Special drafts come first, and then the smallest. Of one model's quants only one is kept.
  std::map<std::pair<bool, int64_t>, std::pair<int64_t, Drafter>> by_parameters;
  for (const Path& file : files) {
    try {
      const GgufModel draft(file);
      if (!suits(model, draft)) continue;
      const std::pair entry{draft.weight_bytes(),
                            Drafter{kind_of(draft), std::filesystem::absolute(draft.path())}};
      auto& kept =
          by_parameters
              .try_emplace({entry.second.kind == Speculation::kDraft, draft.parameters()}, entry)
              .first->second;
      if (entry.first < kept.first) kept = entry;
    } catch (const Error&) {
      continue;  // A damaged file is no draft, and is not what the user asked about.
    }
  }
  std::vector<Drafter> drafters;
  for (const auto& [key, entry] : by_parameters) {
    if (drafters.size() < kMaxFoundDrafts) drafters.push_back(entry.second);
  }
  return drafters;
}

}  // namespace

std::vector<Drafter> find_drafters(const ModelSource& source,
                                   const std::optional<std::string>& named, Reporter& reporter) {
  std::vector<Drafter> drafters;
  if (named) {
    const ModelSource draft(*named, reporter, ModelSource::Accept::kAnyGguf);
    const FileRole role = role_by_header(draft.model());
    if (role != FileRole::kDraft) require_model(draft.model(), draft.name());
    if (role == FileRole::kModel && !shares_vocabulary(source.model(), draft.model())) {
      throw Error(
          "{} has another vocabulary than {}, so it cannot draft for it. Name a smaller "
          "model of the same family.",
          draft.name(), source.name());
    }
    drafters.push_back({kind_of(draft.model()), draft.file()});
  } else {
    drafters = search_for_drafts(source.model());
  }
  if (has_mtp_layers(source.model())) drafters.insert(drafters.begin(), {Speculation::kMtp});
  return drafters;
}

}  // namespace dyno
