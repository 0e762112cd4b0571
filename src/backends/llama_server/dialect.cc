#include "backends/llama_server/dialect.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace dyno {
namespace {

std::vector<std::string> words_of_help(std::string_view line) {
  std::string spaced(line);
  std::replace_if(
      spaced.begin(), spaced.end(),
      [](char letter) { return std::string_view(",|[]").find(letter) != std::string_view::npos; },
      ' ');
  std::vector<std::string> words;
  for (const std::string_view word : split(spaced, ' ')) {
    if (!word.empty()) words.emplace_back(word);
  }
  return words;
}

}  // namespace

LlamaServerDialect::LlamaServerDialect(std::string_view help)
    : reads_key_variable_(help.find("LLAMA_API_KEY") != std::string_view::npos) {
  // A line that is indented further than this continues a description.
  constexpr size_t kDeepestFlagColumn = 12;
  for (const std::string_view line : split(help, '\n')) {
    const std::vector<std::string> words = words_of_help(line);
    if (words.empty()) continue;
    const bool declares = line.find_first_not_of(' ') <= kDeepestFlagColumn &&
                          words[0].starts_with('-') &&
                          line.find("has been removed") == std::string_view::npos;
    for (size_t index = 0; declares && index < words.size() && words[index][0] == '-'; ++index) {
      flags_.insert(words[index]);
    }
    if (declares && words[0] == "-fa") {
      flash_attention_takes_value_ = line.find("on|off") != std::string_view::npos;
    }
    const bool declares_types = declares && words[0] == "--spec-type";
    has_stages_ |= declares_types && line.find("k=v") != std::string_view::npos;
    if (declares_types || (has_stages_ && words[0] == "types:")) {
      speculation_types_.insert(words.begin() + 1, words.end());
    }
  }
}

bool LlamaServerDialect::takes(const EngineSetting& setting) const {
  if (std::string_view(setting.key) == setting_name::kFlashAttention) {
    return flash_attention_takes_value_;
  }
  return has_flag(setting.flag);
}

std::string LlamaServerDialect::type_name_of(std::string_view kind) const {
  std::string prefixed =
      fmt::format("draft-{}", kind == name_of(Speculation::kDraft) ? "simple" : kind);
  if (speculation_types_.contains(prefixed)) return prefixed;
  // Other dialects have their description on the line that lists the types.
  const bool is_listed =
      speculation_types_.contains(kind) && (has_stages_ || kind.starts_with("ngram"));
  return is_listed ? std::string(kind) : "";
}

// Before there were types for draft models, naming one was enough.
std::vector<Speculation> LlamaServerDialect::speculations() const {
  std::vector<Speculation> kinds;
  for (size_t index = 0; index < kSpeculationNames.size(); ++index) {
    const auto kind = static_cast<Speculation>(index);
    if (!type_name_of(name_of(kind)).empty() || (kind == Speculation::kDraft && has_flag("-md"))) {
      kinds.push_back(kind);
    }
  }
  return kinds;
}

std::vector<std::string> LlamaServerDialect::speculation_stage(
    const EngineSettings& settings) const {
  const std::string& kind = settings.at(setting_name::kSpeculation);
  std::vector<std::string> options;
  const auto add = [&](const char* key, const char* option) {
    if (settings.contains(key)) options.push_back(fmt::format("{}={}", option, settings.at(key)));
  };
  add(setting_name::kDraftTokens, "n_max");
  if (kind == name_of(Speculation::kNgramSimple)) add(setting_name::kDraftTokens, "ngram_size_m");
  add(setting_name::kDraftThreshold, "p_min");
  add(setting_name::kNgramTokens, "ngram_size_n");
  return {"--spec-type", options.empty() ? kind : kind + ":" + join(options, ",")};
}

std::vector<std::string> LlamaServerDialect::speculation_flags(
    const EngineSettings& settings) const {
  const std::string& kind = settings.at(setting_name::kSpeculation);
  std::vector<std::string> words;
  if (const std::string type = type_name_of(kind); !type.empty()) words = {"--spec-type", type};
  const auto add = [&](const char* key, const char* flag, const char* older_flag) {
    if (!settings.contains(key)) return;
    words.insert(words.end(), {has_flag(flag) ? flag : older_flag, settings.at(key)});
  };
  if (kind == name_of(Speculation::kNgramSimple)) {
    add(setting_name::kNgramTokens, "--spec-ngram-simple-size-n", "--spec-ngram-size-n");
    add(setting_name::kDraftTokens, "--spec-ngram-simple-size-m", "--spec-ngram-size-m");
  } else {
    add(setting_name::kDraftTokens, "--spec-draft-n-max", "--draft-max");
    add(setting_name::kDraftThreshold, "--spec-draft-p-min", "--draft-p-min");
  }
  return words;
}

std::vector<std::string> LlamaServerDialect::arguments(const EngineSettings& settings) const {
  std::vector<std::string> words = llama_server_flags(settings);
  if (!settings.contains(setting_name::kSpeculation)) return words;
  if (settings.contains(setting_name::kDraftModel)) {
    words.insert(words.end(), {"-md", settings.at(setting_name::kDraftModel)});
  }
  const std::vector<std::string> more =
      has_stages_ ? speculation_stage(settings) : speculation_flags(settings);
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

}  // namespace dyno
