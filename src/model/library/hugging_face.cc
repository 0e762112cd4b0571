#include "model/library/hugging_face.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/net/download.h"
#include "base/reporter.h"
#include "base/text.h"
#include "model/library/file_role.h"
#include "model/library/hub_access.h"
#include "model/library/model_library.h"
#include "model/library/remote_header.h"

namespace dyno {
namespace {

// This deadline for listing a repository includes any wait for the hub's rate limit.
constexpr double kListingSeconds = 180;
constexpr std::string_view kUsualQuantization = "Q4_K_M";

bool consists_of(std::string_view text, std::string_view others, bool only_hexadecimal = false) {
  return !text.empty() && std::all_of(text.begin(), text.end(), [&](unsigned char letter) {
    return (only_hexadecimal ? std::isxdigit(letter) : std::isalnum(letter)) != 0 ||
           others.find(letter) != std::string_view::npos;
  });
}

// Only a whole quant name matches: "Q4_K" does not match "model-Q4_K_M", nor "F16" "model-BF16".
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

// If several names have the quant, as "X-Q4_K_M" and "X-UD-Q4_K_M" do, the shortest is chosen.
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

// Returns the shortest suffix that selects `name` among `names`: "Q4_K_M", or else "UD-Q4_K_M".
std::string shortest_choice(const std::vector<std::string>& names, const std::string& name) {
  for (size_t start = name.size(); start-- > 1;) {
    const bool follows_break =
        std::string_view("-./").find(name[start - 1]) != std::string_view::npos;
    if (follows_break && choose_model(names, name.substr(start)) == name) return name.substr(start);
  }
  return name;
}

class Repository {
 public:
  Repository(std::string name, Reporter& reporter) : name_(std::move(name)), hub_(reporter) {
    std::string folder = "models--" + name_;
    folder_ =
        std::filesystem::absolute(download_cache()) / folder.replace(folder.find('/'), 1, "--");
  }

  // Finds the quant in the local caches. With none given, a sole cached model is returned.
  std::optional<Path> cached(std::string_view quantization) const {
    std::map<std::string, Path> paths;
    std::vector<std::string> names;
    for (const LibraryModel& model : list_cached_repository(name_)) {
      if (paths.emplace(model.name, model.path).second) names.push_back(model.name);
    }
    std::optional<std::string> name =
        quantization.empty() ? std::nullopt : choose_model(names, quantization);
    if (quantization.empty() && names.size() == 1) name = names.front();
    try {
      if (name) return GgufModel(paths[*name]).path();
    } catch (const Error&) {  // A shard has not been downloaded yet.
    }
    return std::nullopt;
  }

  Path download(std::string_view quantization) const {
    const Catalog catalog = read_catalog();
    const Shards& shards = catalog.models.at(choose(catalog, quantization).name);
    for (const auto& [path, file] : shards) download_file(catalog.commit, path, file);
    write_file_atomically(folder_ / "refs/main", catalog.commit);
    return folder_ / "snapshots" / catalog.commit / shards.begin()->first;
  }

  std::vector<ListedModel> list_headers(std::string_view quantization) const {
    const Catalog catalog = read_catalog();
    const auto listed_as = [&](const std::string& name, const auto& header_reader) {
      return ListedModel{Path(name).filename().string(),
                         fmt::format("hf:{}:{}", name_, shortest_choice(catalog.names, name)),
                         header_reader};
    };
    std::vector<std::string> names = catalog.names;
    if (!quantization.empty()) {
      const Choice choice = choose(catalog, quantization);
      if (choice.header) {
        return {listed_as(choice.name, [header = choice.header] { return header; })};
      }
      names = {choice.name};
    }
    std::vector<ListedModel> listed;
    listed.reserve(names.size());
    for (const std::string& name : names) {
      listed.push_back(listed_as(
          name, [repository = *this, commit = catalog.commit, shards = catalog.models.at(name)] {
            return repository.read_header(commit, shards);
          }));
    }
    return listed;
  }

 private:
  using Shards = std::map<std::string, Json>;  // The key is the shard's path.
  struct Catalog {
    std::string commit;
    std::map<std::string, Shards> models{};
    std::vector<std::string> names{};
  };

  struct Choice {
    std::string name;
    std::shared_ptr<const GgufModel> header{};  // This is null if the header could not be read.
  };

  Catalog read_catalog() const {
    const Json listing = list();
    Catalog catalog{text_in(listing, "sha")};
    std::map<std::string, Shards> doubtful;
    std::vector<std::string> others;
    for (const Json& file : member(listing, "siblings")) {
      const Path path = text_in(file, "rfilename");
      const std::optional<NamedRole> named = role_by_name(path);
      if (!named) continue;
      if (named->role == FileRole::kModel || named->is_doubtful) {
        const std::string name = (path.parent_path() / model_name_of(path)).string();
        (named->is_doubtful ? doubtful : catalog.models)[name][path] = file;
      } else {
        others.push_back(explain_role(path.string(), named->role));
      }
    }
    // With no other model to belong to, the doubtful files are left for their headers to decide.
    if (catalog.models.empty()) catalog.models = std::move(doubtful);
    for (const auto& entry : catalog.models) catalog.names.push_back(entry.first);
    if (!catalog.names.empty()) return catalog;
    if (!others.empty()) throw NotAModel("{} has no model: {}", name_, others.front());
    throw Error("{} has no GGUF file. Look for a repository whose name ends in -GGUF.", name_);
  }

  // Skips any file whose header shows that it is not a model.
  Choice choose(const Catalog& catalog, std::string_view quantization) const {
    std::vector<std::string> names = catalog.names;
    while (true) {
      const std::string name = choose_by_name(names, quantization);
      try {
        return {name, read_header(catalog.commit, catalog.models.at(name))};
      } catch (const NotAModel&) {
        std::erase(names, name);
        if (names.empty()) throw;
      } catch (const RateLimited&) {
        throw;
      } catch (const Error&) {
        return {name};  // The caller's own request will report what is wrong.
      }
    }
  }

  std::string choose_by_name(const std::vector<std::string>& names,
                             std::string_view quantization) const {
    if (quantization.empty() && names.size() == 1) return names.front();
    if (quantization.empty()) quantization = kUsualQuantization;
    if (const auto chosen = choose_model(names, quantization)) return *chosen;
    throw UsageError("{} has no {} file. Give hf:{}:QUANT for one of:\n  {}", name_, quantization,
                     name_, join(names, "\n  "));
  }

  static int64_t listed_bytes(const Json& file) {
    return static_cast<int64_t>(std::clamp(
        number_in(file, "size").value_or(number_in(member(file, "lfs"), "size").value_or(0)), 0.0,
        0x1p50));
  }

  HttpRequest request_for_file(const std::string& commit, const std::string& path) const {
    return hub_.request_for(fmt::format("/{}/resolve/{}/{}", name_, commit, encoded_for_url(path)));
  }

  std::shared_ptr<const GgufModel> read_header(const std::string& commit,
                                               const Shards& shards) const {
    std::vector<FileStart> starts;
    for (const auto& [path, file] : shards) {
      starts.push_back(fetch_gguf_header(request_for_file(commit, path), path, listed_bytes(file),
                                         hub_.access_advice()));
    }
    auto header = std::make_shared<const GgufModel>(std::move(starts));
    if (header->metadata().integer("split.count").value_or(1) > std::ssize(shards)) {
      throw Error("{} lacks some shards of {}. Use another quant.", name_, shards.begin()->first);
    }
    require_model(*header, shards.begin()->first);
    return header;
  }

  Json list() const {
    const HttpExchange answer =
        fetch(hub_.request_for("/api/models/" + name_ + "?blobs=true"), Deadline(kListingSeconds));
    if (answer.succeeded() && parse_json(answer.body).is_object()) return parse_json(answer.body);
    const std::string action = fmt::format("list {} at {}", name_, hub_.shown_url());
    throw_if_rate_limited(answer, action);
    throw Unavailable("cannot {}: {}. {}", action, answer.describe(),
                      answer.is_denied()
                          ? "Check its name. " + hub_.access_advice()
                          : fmt::format("Check the network, and {}.", hub_.endpoint_variable()));
  }

  // The file is stored in the hub's cache layout, so that other clients need not download it again.
  void download_file(const std::string& commit, const Path& path, const Json& file) const {
    const std::string sha256 = text_in(member(file, "lfs"), "sha256");
    if (!consists_of(commit, "", true) || path.is_absolute() ||
        std::count(path.begin(), path.end(), "..") > 0) {
      throw Error("{} lists {} with a name that is not safe to write. Check {}.", hub_.shown_url(),
                  name_, hub_.endpoint_variable());
    }
    if (!consists_of(sha256, "", true)) {
      throw Error("{} gives no SHA-256 for {}, so it cannot be checked.", hub_.shown_url(),
                  path.string());
    }
    const Path blob = folder_ / "blobs" / sha256;
    dyno::download({request_for_file(commit, path.string()), path.filename().string(), blob,
                    listed_bytes(file), sha256, hub_.access_advice()});
    const Path link = folder_ / "snapshots" / commit / path;
    std::filesystem::create_directories(link.parent_path());
    std::error_code failure;
    std::filesystem::create_symlink(blob.lexically_relative(link.parent_path()), link, failure);
    if (failure && !std::filesystem::exists(link)) {
      std::filesystem::rename(blob, link);  // This file system has no symbolic links.
    }
  }

  std::string name_;
  Path folder_;
  HubAccess hub_;
};

// Splits OWNER/REPO[:QUANT] into the repository and the quant, which may be empty.
std::pair<Repository, std::string_view> parse_reference(std::string_view reference,
                                                        Reporter& reporter) {
  const std::vector<std::string_view> parts = split(trim(reference), ':');
  const std::vector<std::string_view> names = split(parts[0], '/');
  const auto is_name = [](std::string_view name) {
    return consists_of(name, "-._") && !name.starts_with('.');
  };
  if (parts.size() > 2 || names.size() != 2 || !is_name(names[0]) || !is_name(names[1])) {
    throw UsageError("'hf:{}' is not of the form hf:OWNER/REPO or hf:OWNER/REPO:QUANT.", reference);
  }
  return {Repository(std::string(parts[0]), reporter), parts.size() > 1 ? parts[1] : ""};
}

}  // namespace

std::vector<ListedModel> list_on_hugging_face(std::string_view reference, Reporter& reporter) {
  const auto [repository, quantization] = parse_reference(reference, reporter);
  const std::optional<Path> path =
      quantization.empty() ? std::nullopt : repository.cached(quantization);
  if (!path) return repository.list_headers(quantization);
  return {{model_name_of(*path), fmt::format("hf:{}", reference),
           [file = *path] { return std::make_shared<const GgufModel>(file); }}};
}

Path obtain_from_hugging_face(std::string_view reference, Reporter& reporter) {
  const auto [repository, quantization] = parse_reference(reference, reporter);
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
