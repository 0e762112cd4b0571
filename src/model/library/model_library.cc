#include "model/library/model_library.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/json.h"
#include "base/os/environment.h"
#include "base/os/system.h"
#include "base/text.h"
#include "model/gguf/foreign_files.h"
#include "model/library/file_role.h"

namespace dyno {
namespace {

namespace fs = std::filesystem;

constexpr int kDeepestFolder = 8;
constexpr std::string_view kRepositoryPrefix = "models--";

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

Path hugging_face_cache() {
  return folder_from({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hugging_face_home() / "hub");
}

Path llama_cpp_cache() {
  const bool is_macos = operating_system_name() == "macos";
  return folder_from({"LLAMA_CACHE"},
                     (is_macos ? expand_home("~/Library/Caches") : user_cache()) / "llama.cpp");
}

// Lets the header correct what the name suggests.
NamedRole checked_role(const Path& path, NamedRole named) {
  if (named.role != FileRole::kModel && !named.is_doubtful) return named;
  try {
    const GgufModel header(path);
    // A whole model that includes MTP layers has a reason for the keyword in its name.
    return {role_by_header(header), named.is_doubtful && !has_mtp_layers(header)};
  } catch (const Error&) {
    return {FileRole::kModel, named.is_doubtful};  // Opening it will say what is wrong with it.
  }
}

class Library {
 public:
  void add_folder(const Path& folder, const char* source) {
    add_files(files_under(folder), folder, source, "");
  }

  // An empty `only_repository` adds them all.
  void add_hub_caches(std::string_view only_repository) {
    add_hub_cache(hugging_face_cache(), "huggingface", only_repository);
    std::error_code ignored;
    if (!fs::equivalent(hugging_face_cache(), llama_cpp_cache(), ignored)) {
      add_hub_cache(llama_cpp_cache(), "llama.cpp", only_repository);
    }
  }

  // Older builds of llama.cpp keep plain files in their cache, outside the hub's layout.
  void add_plain_llama_cpp_cache() {
    const Path cache = llama_cpp_cache();
    std::set<Path> files = files_under(cache);
    std::erase_if(files, [&](const Path& file) {
      return file.lexically_relative(cache).string().starts_with(kRepositoryPrefix);
    });
    add_files(files, cache, "llama.cpp", "");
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
        const bool is_gguf = has_gguf_magic(blob);
        if (name.empty() || (!is_gguf && !has_tensor_layers(manifest)) ||
            !seen_.emplace("ollama", name).second) {
          continue;
        }
        const LibraryModel model{name, "ollama", blob, "", size_of(blob)};
        if (is_gguf) {
          classify(model, {});
        } else {
          contents.refused.emplace_back(model, explain_foreign_ollama_tag(name, "safetensors"));
        }
      }
    }
  }

  LibraryContents contents;

 private:
  void classify(const LibraryModel& model, NamedRole named) {
    const auto [role, is_doubtful] = checked_role(model.path, named);
    if (role == FileRole::kModel) {
      (is_doubtful ? contents.doubtful : contents.models).push_back(model);
    } else {
      contents.refused.emplace_back(model, explain_role(model.name, role));
    }
  }

  void add_files(const std::set<Path>& files, const Path& folder, const char* source,
                 const std::string& repository) {
    std::map<Path, LibraryModel> by_stem;
    for (const Path& file : files) {
      if (!role_by_name(file) || !has_gguf_magic(file)) continue;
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
      if (seen_.emplace(source, identity).second) {
        classify(model, role_by_name(model.path).value());
      }
    }
  }

  // The layout is models--OWNER--REPO/snapshots/COMMIT/FILE.
  void add_hub_cache(const Path& cache, const char* source, std::string_view only_repository) {
    std::error_code ignored;
    const std::set<Path> folders(fs::directory_iterator(cache, ignored), {});
    for (const Path& folder : folders) {
      std::string repository = folder.filename().string();
      if (!repository.starts_with(kRepositoryPrefix)) continue;
      repository.erase(0, kRepositoryPrefix.size());
      if (const size_t dashes = repository.find("--"); dashes != std::string::npos) {
        repository.replace(dashes, 2, "/");
      }
      if (only_repository.empty() || equal_ignoring_case(repository, only_repository)) {
        add_repository(folder, source, repository);
      }
    }
  }

  // If several snapshots have a file of the same name, the main branch's is kept.
  void add_repository(const Path& folder, const char* source, const std::string& repository) {
    const size_t models_before = contents.models.size();
    const size_t doubtful_before = contents.doubtful.size();
    const Path snapshots = folder / "snapshots";
    const std::string main(trim(read_file(folder / "refs/main").value_or("")));
    if (!main.empty()) {
      add_files(files_under(snapshots / Path(main).filename()), snapshots, source, repository);
    }
    add_files(files_under(snapshots), snapshots, source, repository);
    if (contents.models.size() > models_before) return;
    // With no other model to belong to, the doubtful files are the repository's models.
    const auto first = contents.doubtful.begin() + static_cast<ptrdiff_t>(doubtful_before);
    contents.models.insert(contents.models.end(), first, contents.doubtful.end());
    contents.doubtful.erase(first, contents.doubtful.end());
  }

  // Ollama stores a safetensors model as one layer for each tensor.
  static bool has_tensor_layers(const Path& manifest) {
    const std::string text = read_file(manifest, 1 << 20).value_or("");
    return text.find("application/vnd.ollama.image.tensor") != std::string::npos;
  }

  // Turns a manifest's path, HOST/NAMESPACE/MODEL/TAG, into the name that Ollama shows, which omits
  // the default host and namespace.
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

  // Finds a manifest's GGUF blob. In place of layers, a manifest may list other manifests, one for
  // each of Ollama's runners.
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

}  // namespace

Path hugging_face_home() {
  return folder_from({"HF_HOME"}, user_cache() / "huggingface");
}

Path download_cache() {
  return folder_from({"LLAMA_CACHE"}, hugging_face_cache());
}

LibraryContents scan_library() {
  Library library;
  const std::string own_folders = environment_variable("LLM_DYNO_MODELS");
  for (const std::string_view folder : split(own_folders, ':')) {
    if (!trim(folder).empty()) {
      library.add_folder(fs::absolute(expand_home(trim(folder))), "folder");
    }
  }
  library.add_hub_caches("");
  library.add_plain_llama_cpp_cache();
  library.add_lm_studio();
  if (const Path chosen = folder_from({"OLLAMA_MODELS"}, {}); !chosen.empty()) {
    library.add_ollama(fs::absolute(chosen));
  } else {
    library.add_ollama(expand_home("~/.ollama/models"));
    library.add_ollama("/usr/share/ollama/.ollama/models");
  }
  return library.contents;
}

std::vector<LibraryModel> list_library() {
  return scan_library().models;
}

std::vector<LibraryModel> list_cached_repository(std::string_view repository) {
  Library library;
  library.add_hub_caches(repository);
  return library.contents.models;
}

}  // namespace dyno
