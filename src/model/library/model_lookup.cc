#include "model/library/model_lookup.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "model/gguf/gguf_model.h"

namespace dyno {
namespace {

// The ways in which a name can match, from the loosest to the surest.
enum class NameMatch { kNone, kPart, kWithoutTag, kWhole };

NameMatch match_name(const std::string& wanted, const LibraryModel& model) {
  const std::string own = to_lower(model.name);
  const std::string whole = to_lower(model.repository) + "/" + own;
  if (own == wanted || own == wanted + ":latest" || whole == wanted) return NameMatch::kWhole;
  if (own.starts_with(wanted + ":")) return NameMatch::kWithoutTag;
  const bool is_part = !wanted.empty() && whole.find(wanted) != std::string::npos;
  return is_part ? NameMatch::kPart : NameMatch::kNone;
}

bool is_same_model(const LibraryModel& left, const LibraryModel& right) {
  std::error_code ignored;
  return std::filesystem::equivalent(left.path, right.path, ignored) ||
         (!left.repository.empty() && left.repository == right.repository &&
          left.name == right.name && left.bytes == right.bytes);
}

std::string describe_all(const std::vector<const LibraryModel*>& models) {
  std::string text;
  for (const LibraryModel* model : models) {
    text += fmt::format("\n  {}  ({})", model->name,
                        model->source == "ollama" ? "ollama" : model->path.string());
  }
  return text;
}

[[noreturn]] void suggest_nearest(std::string_view name, const std::vector<LibraryModel>& library) {
  constexpr size_t kSuggestions = 3;
  std::multimap<size_t, const LibraryModel*> by_distance;
  for (const LibraryModel& model : library) {
    if (!is_close_to(name, model.name)) continue;
    by_distance.emplace(distance_to_part(to_lower(name), to_lower(model.name)), &model);
  }
  std::vector<const LibraryModel*> nearest;
  for (const auto& entry : by_distance) {
    if (nearest.size() < kSuggestions) nearest.push_back(entry.second);
  }
  throw ModelNotFound(
      "the file '{}' does not exist, and no model in the usual folders has that name. Give the "
      "path of a GGUF file, hf:OWNER/REPO, or synthetic:SmolLM2-135M, which needs no download.{}{}",
      name, nearest.empty() ? "" : " The nearest names in 'llm-dyno model list' are:",
      describe_all(nearest));
}

}  // namespace

LibraryModel find_in_library(std::string_view name, const LibraryContents& library) {
  std::string wanted = to_lower(trim(name));
  if (wanted.ends_with(".gguf")) wanted = model_name_of(wanted);
  NameMatch best = NameMatch::kPart;
  std::vector<const LibraryModel*> matches;
  const auto consider = [&](const LibraryModel& model) {
    const NameMatch match = match_name(wanted, model);
    if (match > best) matches.clear();
    best = std::max(best, match);
    const auto is_same = [&](const LibraryModel* other) { return is_same_model(model, *other); };
    if (match == best && std::none_of(matches.begin(), matches.end(), is_same)) {
      matches.push_back(&model);
    }
  };
  for (const LibraryModel& model : library.models) consider(model);
  for (const LibraryModel& model : library.doubtful) {
    if (match_name(wanted, model) == NameMatch::kWhole) consider(model);
  }
  // The whole name of a file that is not a model must not fall through to a model that contains it.
  for (const auto& [entry, reason] : library.refused) {
    if (match_name(wanted, entry) > best) throw ModelNotFound("{}", reason);
  }
  if (matches.empty()) suggest_nearest(name, library.models);
  if (matches.size() > 1) {
    throw UsageError("'{}' could be any of these. Give more of the name, or the path:{}", name,
                     describe_all(matches));
  }
  return *matches.front();
}

}  // namespace dyno
