#include "model/model_library.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/environment.h"
#include "base/json.h"
#include "base/text.h"
#include "model/gguf_model.h"

namespace dyno {
namespace {

namespace fs = std::filesystem;

constexpr int kDeepestFolder = 8;

// Follows links, and enters no folder twice.
void collect_files(const Path& folder, int depth, std::set<Path>& entered, std::set<Path>& files) {
  std::error_code failure;
  if (depth > kDeepestFolder || !entered.insert(fs::canonical(folder, failure)).second) return;
  for (fs::directory_iterator entry(folder, failure); !failure && entry != fs::directory_iterator();
       entry.increment(failure)) {
    std::error_code ignored;
    if (entry->path().filename().string().starts_with('.')) continue;
    if (entry->is_directory(ignored)) collect_files(entry->path(), depth + 1, entered, files);
    if (entry->is_regular_file(ignored)) files.insert(entry->path());
  }
}

std::set<Path> files_under(const Path& folder) {
  std::set<Path> entered;
  std::set<Path> files;
  collect_files(folder, 0, entered, files);
  return files;
}

bool has_gguf_magic(const Path& path) {
  return read_file(path, 4).value_or("").starts_with("GGUF");
}

int64_t size_of(const Path& path) {
  std::error_code failure;
  const auto bytes = static_cast<int64_t>(fs::file_size(path, failure));
  return failure ? 0 : bytes;
}

Path folder_from(std::initializer_list<const char*> variables, const Path& fallback) {
  for (const char* name : variables) {
    if (const std::string value = environment_variable(name); !value.empty()) {
      return expand_home(value);
    }
  }
  return fallback;
}

Path user_cache() {
  return folder_from({"XDG_CACHE_HOME"}, expand_home("~/.cache"));
}

class Library {
 public:
  void add_folder(const Path& folder, const char* source, const std::string& repository = "") {
    std::map<Path, LibraryModel> by_stem;
    for (const Path& file : files_under(folder)) {
      if (!is_model_file_name(file) || !has_gguf_magic(file)) continue;
      const std::string name = model_name_of(file);
      const std::string below = file.parent_path().lexically_relative(folder).string();
      const LibraryModel first{
          name, source, file, repository.empty() && below != "." ? below : repository, 0, 0};
      LibraryModel& model = by_stem.emplace(file.parent_path() / name, first).first->second;
      model.bytes += size_of(file);
      ++model.shards;
    }
    for (const auto& entry : by_stem) {
      const LibraryModel& model = entry.second;
      std::error_code ignored;
      // A repository's older snapshots hold older files of the same names.
      const Path identity =
          repository.empty() ? fs::canonical(model.path, ignored) : Path(repository) / model.name;
      if (seen_.emplace(source, identity).second) models.push_back(model);
    }
  }

  // models--OWNER--REPO/snapshots/COMMIT/FILE. A name's first model is the one of the main branch.
  void add_hugging_face() {
    std::error_code ignored;
    const std::set<Path> folders(fs::directory_iterator(hugging_face_cache(), ignored), {});
    for (const Path& folder : folders) {
      std::string repository = folder.filename().string();
      if (!repository.starts_with("models--")) continue;
      repository.erase(0, std::string_view("models--").size());
      if (const size_t dashes = repository.find("--"); dashes != std::string::npos) {
        repository.replace(dashes, 2, "/");
      }
      const std::string main(trim(read_file(folder / "refs/main").value_or("")));
      if (!main.empty()) {
        add_folder(folder / "snapshots" / Path(main).filename(), "huggingface", repository);
      }
      add_folder(folder / "snapshots", "huggingface", repository);
    }
  }

  void add_lm_studio() {
    const std::string pointer(
        trim(decode_text_file(read_file(expand_home("~/.lmstudio-home-pointer")).value_or(""))));
    for (const Path& home : {expand_home(pointer.empty() ? "~/.lmstudio" : pointer),
                             expand_home("~/.cache/lm-studio")}) {
      const Json settings = parse_json(read_file(home / "settings.json").value_or(""));
      if (settings.contains("downloadsFolder") && settings["downloadsFolder"].is_string()) {
        add_folder(expand_home(settings["downloadsFolder"].get<std::string>()), "lmstudio");
      }
      add_folder(home / "models", "lmstudio");
    }
  }

  void add_ollama(const Path& root) {
    for (const char* tree : {"manifests-v2", "manifests"}) {
      for (const Path& manifest : files_under(root / tree)) {
        const std::string name = ollama_name(manifest.lexically_relative(root / tree));
        const Path blob = model_blob(root, manifest, /*may_descend=*/true);
        if (name.empty() || !has_gguf_magic(blob) || !seen_.emplace("ollama", name).second) {
          continue;
        }
        models.push_back({name, "ollama", blob, "", size_of(blob)});
      }
    }
  }

  std::vector<LibraryModel> models;

 private:
  // HOST/NAMESPACE/MODEL/TAG, without the parts that Ollama takes for granted.
  static std::string ollama_name(const Path& relative) {
    std::vector<std::string> parts(relative.begin(), relative.end());
    if (parts.size() != 4) return "";
    if (const size_t colon = parts[0].find("%3A"); colon != std::string::npos) {
      parts[0].replace(colon, 3, ":");
    }
    const bool is_public = parts[0] == "registry.ollama.ai" || parts[0] == "ollama.com";
    const int skipped = is_public ? 1 + static_cast<int>(parts[1] == "library") : 0;
    return join({parts.begin() + skipped, parts.end() - 1}, "/") + ":" + parts[3];
  }

  // A manifest may instead list other manifests, one for each runner.
  static Path model_blob(const Path& root, const Path& manifest, bool may_descend) {
    const Json json = parse_json(read_file(manifest, 1 << 20).value_or(""));
    for (const char* list : {"layers", "manifests"}) {
      for (const Json& entry : member(json, list)) {
        std::string digest = text_in(entry, "digest");
        std::replace(digest.begin(), digest.end(), ':', '-');
        Path blob = root / "blobs" / Path(digest).filename();
        if (text_in(entry, "mediaType") == "application/vnd.ollama.image.model") return blob;
        if (!may_descend || list != std::string_view("manifests")) continue;
        if (blob = model_blob(root, blob, false); has_gguf_magic(blob)) return blob;
      }
    }
    return {};
  }

  std::set<std::pair<std::string, Path>> seen_;
};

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
    by_distance.emplace(distance_to_part(to_lower(name), to_lower(model.name)), &model);
  }
  std::vector<const LibraryModel*> nearest;
  for (const auto& entry : by_distance) {
    if (nearest.size() < kSuggestions) nearest.push_back(entry.second);
  }
  throw ModelNotFound(
      "the file '{}' does not exist, and no model in the usual folders has that name. Give the "
      "path of a GGUF "
      "file, hf:OWNER/REPO, or synthetic:SmolLM2-135M, which needs no download.{}{}",
      name, nearest.empty() ? "" : " The nearest names in 'llm-dyno model list' are:",
      describe_all(nearest));
}

}  // namespace

Path hugging_face_home() {
  return folder_from({"HF_HOME"}, user_cache() / "huggingface");
}

Path hugging_face_cache() {
  return folder_from({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hugging_face_home() / "hub");
}

std::vector<LibraryModel> list_library() {
  Library library;
  const std::string own_folders = environment_variable("LLM_DYNO_MODELS");
  for (const std::string_view folder : split(own_folders, ':')) {
    if (!trim(folder).empty()) {
      library.add_folder(fs::absolute(expand_home(trim(folder))), "folder");
    }
  }
  library.add_hugging_face();
  const bool is_macos = fs::exists("/System/Library");
  library.add_folder(
      folder_from({"LLAMA_CACHE"},
                  (is_macos ? expand_home("~/Library/Caches") : user_cache()) / "llama.cpp"),
      "llama.cpp");
  library.add_lm_studio();
  if (const Path chosen = folder_from({"OLLAMA_MODELS"}, {}); !chosen.empty()) {
    library.add_ollama(fs::absolute(chosen));
  } else {
    library.add_ollama(expand_home("~/.ollama/models"));
    library.add_ollama("/usr/share/ollama/.ollama/models");
  }
  return library.models;
}

LibraryModel find_in_library(std::string_view name, const std::vector<LibraryModel>& library) {
  std::string wanted = to_lower(trim(name));
  if (wanted.ends_with(".gguf")) wanted = model_name_of(wanted);
  // From the surest way to match to the loosest; the first that finds anything decides.
  const auto closeness = [&](const LibraryModel& model) {
    const std::string own = to_lower(model.name);
    const std::string whole = to_lower(model.repository) + "/" + own;
    if (own == wanted || own == wanted + ":latest" || whole == wanted) return 3;
    if (own.starts_with(wanted + ":")) return 2;
    return !wanted.empty() && whole.find(wanted) != std::string::npos ? 1 : 0;
  };
  int best = 1;
  std::vector<const LibraryModel*> matches;
  for (const LibraryModel& model : library) {
    if (closeness(model) > best) matches.clear();
    best = std::max(best, closeness(model));
    const auto is_same = [&](const LibraryModel* other) {
      std::error_code ignored;
      return fs::equivalent(other->path, model.path, ignored) ||
             (!model.repository.empty() && other->repository == model.repository &&
              other->name == model.name && other->bytes == model.bytes);
    };
    if (closeness(model) == best && std::none_of(matches.begin(), matches.end(), is_same)) {
      matches.push_back(&model);
    }
  }
  if (matches.empty()) suggest_nearest(name, library);
  if (matches.size() > 1) {
    throw UsageError("'{}' could be any of these. Give more of the name, or the path:{}", name,
                     describe_all(matches));
  }
  return *matches.front();
}

}  // namespace dyno
