#include "model/hugging_face.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/download.h"
#include "base/environment.h"
#include "base/json.h"
#include "base/text.h"
#include "model/gguf_model.h"
#include "model/model_library.h"

namespace dyno {
namespace {

constexpr double kListingSeconds = 60;
constexpr std::string_view kUsualQuantization = "Q4_K_M";

bool consists_of(std::string_view text, std::string_view others, bool only_hexadecimal = false) {
  return !text.empty() && std::all_of(text.begin(), text.end(), [&](unsigned char letter) {
    return (only_hexadecimal ? std::isxdigit(letter) : std::isalnum(letter)) != 0 ||
           others.find(letter) != std::string_view::npos;
  });
}

std::string encoded_for_url(std::string_view path) {
  std::string encoded;
  for (const char& letter : path) {
    encoded += consists_of({&letter, 1}, "-._/")
                   ? std::string(1, letter)
                   : fmt::format("%{:02X}", static_cast<uint8_t>(letter));
  }
  return encoded;
}

// "Q4_K" is not what "model-Q4_K_M" has, nor "F16" what "model-BF16" has.
bool has_quantization(const std::string& name, std::string_view quantization) {
  const std::string padded = "-" + to_lower(name) + "-";
  const std::string wanted = to_lower(quantization);
  for (size_t at = padded.find(wanted, 1); at != std::string::npos;
       at = padded.find(wanted, at + 1)) {
    if (std::string_view("-._/").find(padded[at - 1]) != std::string_view::npos &&
        padded.find_first_of("-./", at + wanted.size()) == at + wanted.size()) {
      return true;
    }
  }
  return false;
}

// Of several that have it, as "X-Q4_K_M" and "X-UD-Q4_K_M" do, the plainest.
std::optional<std::string> choose_model(const std::vector<std::string>& names,
                                        std::string_view quantization) {
  std::optional<std::string> chosen;
  for (const std::string& name : names) {
    if (has_quantization(name, quantization) && (!chosen || name.size() < chosen->size())) {
      chosen = name;
    }
  }
  return chosen;
}

class Repository {
 public:
  explicit Repository(std::string name) : name_(std::move(name)) {
    std::string folder = "models--" + name_;
    folder_ =
        std::filesystem::absolute(hugging_face_cache()) / folder.replace(folder.find('/'), 1, "--");
    while (endpoint_.ends_with('/')) endpoint_.pop_back();
    if (endpoint_.empty()) endpoint_ = "https://huggingface.co";
    if (token_.empty()) token_ = trim(read_file(hugging_face_home() / "token").value_or(""));
  }

  // With no quantization, the only one that is there.
  std::optional<Path> cached(std::string_view quantization) const {
    std::map<std::string, Path> paths;
    std::vector<std::string> names;
    for (const LibraryModel& model : list_library()) {
      if (model.source != "huggingface" || !equal_ignoring_case(model.repository, name_)) continue;
      if (paths.emplace(model.name, model.path).second) names.push_back(model.name);
    }
    std::optional<std::string> name =
        quantization.empty() ? std::nullopt : choose_model(names, quantization);
    if (quantization.empty() && names.size() == 1) name = names.front();
    try {
      if (name) return GgufModel(paths[*name]).path();
    } catch (const Error&) {  // A shard is still to come.
    }
    return std::nullopt;
  }

  Path download(std::string_view quantization) const {
    const Json listing = list();
    std::map<std::string, std::map<std::string, Json>> shards_by_model;
    for (const Json& file : member(listing, "siblings")) {
      const Path path = text_in(file, "rfilename");
      if (is_model_file_name(path)) {
        shards_by_model[(path.parent_path() / model_name_of(path)).string()][path] = file;
      }
    }
    std::vector<std::string> names;
    names.reserve(shards_by_model.size());
    for (const auto& entry : shards_by_model) names.push_back(entry.first);
    if (names.empty()) {
      throw Error("{} has no GGUF file. Look for a repository whose name ends in -GGUF.", name_);
    }
    std::optional<std::string> chosen =
        choose_model(names, quantization.empty() ? kUsualQuantization : quantization);
    if (quantization.empty() && names.size() == 1) chosen = names.front();
    if (!chosen) {
      throw UsageError("{} has no {} file. Give hf:{}:QUANT for one of:\n  {}", name_,
                       quantization.empty() ? kUsualQuantization : quantization, name_,
                       join(names, "\n  "));
    }
    const std::string commit = text_in(listing, "sha");
    for (const auto& [path, file] : shards_by_model[*chosen]) download_file(commit, path, file);
    write_file_atomically(folder_ / "refs/main", commit);
    return folder_ / "snapshots" / commit / shards_by_model[*chosen].begin()->first;
  }

 private:
  HttpRequest request_for(const std::string& path) const {
    return {.url = endpoint_ + path, .bearer = token_, .follows_redirects = true};
  }

  Json list() const {
    const HttpExchange answer =
        fetch(request_for("/api/models/" + name_ + "?blobs=true"), Deadline(kListingSeconds));
    if (answer.succeeded() && parse_json(answer.body).is_object()) return parse_json(answer.body);
    throw Unavailable("cannot list {} at {}: {}. {}", name_, endpoint_, answer.describe(),
                      answer.status / 100 == 4
                          ? "Check its name; a private or gated repository needs HF_TOKEN."
                          : "Check the network, and HF_ENDPOINT.");
  }

  // In the hub's own layout, so that its other clients need not download it again.
  void download_file(const std::string& commit, const Path& path, const Json& file) const {
    const std::string sha256 = text_in(member(file, "lfs"), "sha256");
    if (!consists_of(commit, "", true) || path.is_absolute() ||
        std::count(path.begin(), path.end(), "..") > 0) {
      throw Error("{} lists {} with a name that is not safe to write. Check HF_ENDPOINT.",
                  endpoint_, name_);
    }
    if (!consists_of(sha256, "", true)) {
      throw Error("{} gives no SHA-256 for {}, so it cannot be checked.", endpoint_, path.string());
    }
    const Path blob = folder_ / "blobs" / sha256;
    const int64_t bytes = static_cast<int64_t>(
        number_in(file, "size").value_or(number_in(member(file, "lfs"), "size").value_or(0)));
    dyno::download({request_for(fmt::format("/{}/resolve/{}/{}", name_, commit,
                                            encoded_for_url(path.string()))),
                    path.filename().string(), blob, bytes, sha256});
    const Path link = folder_ / "snapshots" / commit / path;
    std::filesystem::create_directories(link.parent_path());
    std::error_code failure;
    std::filesystem::create_symlink(blob.lexically_relative(link.parent_path()), link, failure);
    if (failure && !std::filesystem::exists(link)) {
      std::filesystem::rename(blob, link);  // A disk without links.
    }
  }

  std::string name_;
  Path folder_;
  std::string endpoint_{trim(environment_variable("HF_ENDPOINT"))};
  std::string token_{trim(environment_variable("HF_TOKEN"))};
};

}  // namespace

Path obtain_from_hugging_face(std::string_view reference) {
  const std::vector<std::string_view> parts = split(trim(reference), ':');
  const std::vector<std::string_view> names = split(parts[0], '/');
  const auto is_name = [](std::string_view name) {
    return consists_of(name, "-._") && !name.starts_with('.');
  };
  if (parts.size() > 2 || names.size() != 2 || !is_name(names[0]) || !is_name(names[1])) {
    throw UsageError("'hf:{}' is not of the form hf:OWNER/REPO or hf:OWNER/REPO:QUANT.", reference);
  }
  const Repository repository{std::string(parts[0])};
  const std::string_view quantization = parts.size() > 1 ? parts[1] : "";
  if (const auto path =
          repository.cached(quantization.empty() ? kUsualQuantization : quantization)) {
    return *path;
  }
  try {
    return repository.download(quantization);
  } catch (const Unavailable&) {
    const std::optional<Path> only = quantization.empty() ? repository.cached("") : std::nullopt;
    if (!only) throw;
    return *only;
  }
}

}  // namespace dyno
