#include "render/anonymize.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <span>

#include "base/text.h"
#include "results/result_json.h"
#include "results/run_rows.h"

namespace dyno {
namespace {

constexpr std::string_view kPathMark = "[path]";
constexpr std::string_view kHostMark = "[host]";
constexpr std::string_view kUserMark = "[user]";

// The report's scripts depend on the values of these keys, which hold nothing private.
constexpr std::string_view kStructuralKeys[] = {"kind", "unit", "status", "basis",
                                                "test", "type", "id"};
// A host or user with one of these names is not hidden: it identifies nobody, and the report needs
// the word.
constexpr std::string_view kCommonNames[] = {"localhost", "llama", "ollama", "cpu", "gpu", "bench"};
// The values of these keys are paths.
constexpr std::string_view kPathKeys[] = {"source",         "log",         "folder", "profile",
                                          "model_filename", "served_model"};

bool is_name_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0;
}

bool is_case_name(std::string_view word) {
  constexpr std::string_view kGroups[] = {"attention", "rope", "norm", "matmul", "lora", "e2e"};
  return std::count(std::begin(kGroups), std::end(kGroups), word.substr(0, word.find('/'))) > 0;
}

bool looks_like_path(std::string_view word) {
  const bool is_rooted = word.starts_with('/') || word.starts_with("~/") ||
                         word.starts_with("./") || word.starts_with("../") || word.find(":\\") == 1;
  // Names of tests, units and settings have slashes too: "matmul/q4_k-64x256", "tok/s", "20/13".
  const size_t dot = word.rfind('.');
  const bool has_extension = dot != std::string_view::npos && dot > word.rfind('/') &&
                             dot + 1 < word.size() &&
                             std::isalpha(static_cast<unsigned char>(word[dot + 1])) != 0;
  const bool is_deep = std::count(word.begin(), word.end(), '/') > 1 &&
                       word.find_first_not_of("0123456789./") != std::string_view::npos;
  return word.size() > 1 && !word.starts_with("hf:") && (is_rooted || has_extension || is_deep);
}

bool looks_like_address(std::string_view word) {
  const std::string_view host = word.substr(0, word.find(':'));
  const bool is_ipv4 = std::count(host.begin(), host.end(), '.') == 3 &&
                       host.find_first_not_of("0123456789.") == std::string_view::npos;
  const bool is_ipv6 =
      (word.find("::") != std::string_view::npos ||
       std::count(word.begin(), word.end(), ':') == 7) &&
      word.substr(0, word.find('%')).find_first_not_of("0123456789abcdefABCDEF:") ==
          std::string_view::npos;
  const bool has_port =
      host.size() + 2 < word.size() &&
      host.find_first_not_of("0123456789") != std::string_view::npos &&
      word.find_first_not_of("0123456789", host.size() + 1) == std::string_view::npos;
  const size_t sign = word.find('@');
  const bool is_login = sign != std::string_view::npos && sign > 0 && sign + 1 < word.size();
  const std::string_view ending = host.substr(host.rfind('.') + 1);
  const bool is_domain =
      std::count(host.begin(), host.end(), '.') > 1 && ending.size() > 1 && ending != "gguf" &&
      word.find('/') == std::string_view::npos &&
      ending.find_first_not_of("abcdefghijklmnopqrstuvwxyz") == std::string_view::npos;
  return is_ipv4 || is_ipv6 || is_domain || has_port || is_login ||
         word.find("://") != std::string_view::npos;
}

// These flags of llama.cpp, Slurm and MPI take host names.
bool is_host_flag(std::string_view word) {
  return word == "--rpc" || word == "-rpc" || word == "-w" || word == "--nodelist" ||
         word == "--host" || word == "-host";
}

class Anonymizer {
 public:
  void add(std::string_view text, std::string_view mark) {
    if (text.size() > 1 &&
        std::count(std::begin(kCommonNames), std::end(kCommonNames), text) == 0) {
      marks_.emplace(text, mark);
    }
  }

  void add_host(std::string_view text) {
    if (const size_t scheme = text.find("://"); scheme != std::string_view::npos) {
      text.remove_prefix(scheme + 3);
    }
    if (const size_t sign = text.find('@'); sign != std::string_view::npos) {
      add(text.substr(0, sign), kUserMark);
      text.remove_prefix(sign + 1);
    }
    add(text.substr(0, text.find_first_of(":/")), kHostMark);
  }

  // A path with a space in it cannot be found by its form, so its folder is remembered.
  void add_path(std::string_view text) {
    const size_t folder_end = text.find_last_of("/\\");
    if (folder_end == std::string_view::npos || text.find(' ') == std::string_view::npos) return;
    add(text.substr(0, folder_end), "/");
  }

  void learn(const Json& value, const std::string& key) {
    if (value.is_structured()) {
      for (const auto& item : value.items()) {
        learn(item.value(), value.is_array() ? key : item.key());
      }
    }
    if (!value.is_string()) return;
    const auto& text = value.get_ref<const std::string&>();
    if (key.ends_with(".host") || key == "url") add_host(text);
    if (std::count(std::begin(kPathKeys), std::end(kPathKeys), key) > 0) add_path(text);
    if (key == "arguments" || key == "command") learn_from_command(text);
    for (const std::string_view homes : {"/home/", "/Users/"}) {
      const size_t start = text.find(homes);
      if (start == std::string::npos) continue;
      const std::string_view rest = std::string_view(text).substr(start + homes.size());
      add(rest.substr(0, rest.find_first_of("/ \n'\"")), kUserMark);
    }
  }

  void scrub(Json& value, const std::string& key) const {
    if (value.is_structured()) {
      for (const auto& item : value.items()) scrub(item.value(), item.key());
    }
    if (!value.is_string() ||
        std::count(std::begin(kStructuralKeys), std::end(kStructuralKeys), key) > 0) {
      return;
    }
    value = without_known(without_forms(without_known(value.get<std::string>(), true)), false);
  }

 private:
  void learn_from_command(std::string_view text) {
    const size_t label_end = text.find(":=");
    if (label_end != std::string_view::npos && label_end < text.find('=')) {
      text.remove_prefix(label_end + 2);
    }
    const std::string_view value = text.substr(text.find('=') + 1);
    add_path(value);
    if (value.find('/') != std::string_view::npos &&
        value.find_first_of(" :") == std::string_view::npos && !is_case_name(value)) {
      add(value, kPathMark);
    }
    const std::vector<std::string_view> quoted = split(value, '\'');
    for (size_t index = 1; index < quoted.size(); index += 2) add_path(quoted[index]);
    const std::vector<std::string_view> words = split(value, ' ');
    for (size_t index = 0; index < words.size(); ++index) {
      const std::string_view word = words[index];
      const std::string_view flag = index > 0 ? words[index - 1] : "";
      if (word.find("://") != std::string_view::npos || is_host_flag(flag)) add_hosts(word);
      const size_t equals = word.find('=');
      if (equals != std::string_view::npos && is_host_flag(word.substr(0, equals))) {
        add_hosts(word.substr(equals + 1));
      }
      if (word == "ssh" || word.ends_with("/ssh")) {
        learn_from_ssh(std::span(words).subspan(index + 1));
      }
    }
  }

  void add_hosts(std::string_view list) {
    for (const std::string_view host : split(list, ',')) {
      add_host(list.starts_with('-') ? "" : host);
    }
  }

  // `words` are ssh's arguments. The destination is the first that is not a flag or a flag's value.
  void learn_from_ssh(std::span<const std::string_view> words) {
    constexpr std::string_view kFlagsWithValues = "BbcDEeFIiJLlmOoPpQRSWw";
    for (size_t index = 0; index < words.size(); ++index) {
      const std::string_view word = words[index];
      if (word.empty()) continue;
      if (!word.starts_with('-')) return add_host(word);
      const size_t letter = word.find_first_of(kFlagsWithValues);
      if (letter == std::string_view::npos) continue;
      std::string_view setting = word.substr(letter + 1);
      if (setting.empty() && index + 1 < words.size()) setting = words[++index];
      const std::string option = word[letter] == 'o' ? to_lower(setting) : "";
      setting.remove_prefix(setting.find('=') + 1);
      if (word[letter] == 'l' || option.starts_with("user=")) add(setting, kUserMark);
      if (word[letter] == 'J' || option.starts_with("hostname=") ||
          option.starts_with("proxyjump=")) {
        add_hosts(setting);
      }
    }
  }

  // With `folders`, this shortens each known folder to "/", so that without_forms sees the rest of
  // the path as one word. Otherwise it replaces each known name where it stands as a whole word.
  std::string without_known(std::string text, bool folders) const {
    for (const auto& [known, mark] : marks_) {
      if ((mark == "/") != folders) continue;
      for (size_t start = 0; (start = text.find(known, start)) != std::string::npos; ++start) {
        const size_t end = start + known.size();
        const bool is_whole =
            (start == 0 || (!is_name_letter(text[start - 1]) && text[start - 1] != '[')) &&
            (end == text.size() || !is_name_letter(text[end]));
        if (folders || is_whole) text.replace(start, known.size(), mark);
      }
    }
    return text;
  }

  // Replaces each word that has the form of an address or a path.
  static std::string without_forms(std::string_view text) {
    constexpr std::string_view kBreaks = " \t\n\"'`=,;()<>[]{}|";
    std::string clean;
    while (!text.empty()) {
      std::string_view word = text.substr(0, std::max<size_t>(1, text.find_first_of(kBreaks)));
      const bool is_quoted = clean.ends_with('\'') || clean.ends_with('"');
      if (is_quoted && looks_like_path(word)) word = text.substr(0, text.find_first_of("'\"\n"));
      while (word.size() > 1 && (word.back() == '.' || word.back() == ':')) word.remove_suffix(1);
      text.remove_prefix(word.size());
      clean += looks_like_address(word) ? kHostMark : (looks_like_path(word) ? kPathMark : word);
    }
    return clean;
  }

  // The reverse order puts each text before its own prefixes, so the longest match is replaced
  // first.
  std::map<std::string, std::string_view, std::greater<>> marks_;
};

}  // namespace

void anonymize(Json& data, const Json& runs, const std::vector<std::string>& own_names) {
  Anonymizer anonymizer;
  anonymizer.learn(runs, "");
  anonymizer.learn(data, "");
  for (const std::string& name : own_names) {
    anonymizer.add_path(name + "/");
    if (!name.starts_with('/')) anonymizer.add(name, "[name]");
  }
  anonymizer.scrub(data, "");
}

Run anonymized(const Run& run, const std::vector<std::string>& own_names) {
  Json data = {{"run", run_with_findings(run)}, {"results", result_rows_to_json(run)}};
  for (Json& result : data["results"]) {
    const std::string reason = text_in(result, "reason");
    if (!reason.empty()) result["reason"] = reason.substr(0, reason.find('\n'));
  }
  anonymize(data, Json::array(), own_names);
  auto clean = data["run"].get<Run>();
  set_result_rows(clean, data["results"].get<std::vector<Result>>());
  return clean;
}

}  // namespace dyno
