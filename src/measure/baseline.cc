#include "measure/baseline.h"

#include <fcntl.h>
#include <sys/file.h>

#include <nlohmann/json.hpp>
#include <set>

#include "backends/runtime/runtime_identity.h"
#include "base/os/environment.h"
#include "base/os/system.h"
#include "base/sha256.h"
#include "base/text.h"
#include "results/result_json.h"

namespace dyno {
namespace {

namespace fs = std::filesystem;

constexpr int kBaselineFormat = 1;
constexpr size_t kLongestNameBytes = 80;
constexpr double kStartSeconds = 60;
constexpr std::string_view kRuntimePrefix = "runtime-";

// Any name is one folder, a branch's "fix/tiles" too.
Path folder_of(const std::string& name) {
  if (name.empty() || name.size() > kLongestNameBytes) {
    throw UsageError("a baseline's name needs 1 to {} bytes.", kLongestNameBytes);
  }
  std::string encoded;
  for (const char letter : name) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool plain = std::isalnum(byte) != 0 || letter == '-' || letter == '_' ||
                       (letter == '.' && !encoded.empty());
    encoded += plain ? std::string(1, letter) : fmt::format("%{:02X}", byte);
  }
  return data_folder() / "baselines" / encoded;
}

struct Record {
  Properties description;
  std::string runtime_folder;
};

// Nothing when it is absent or damaged. Throws when a newer llm-dyno wrote it.
std::optional<Record> read_record(const Path& folder) {
  try {
    const Json json = parse_json(read_file(folder / "baseline.json").value_or(""));
    if (json.at("format").get<double>() > kBaselineFormat) {
      throw Error("the baseline in {} is from a newer llm-dyno. Update it, or use another name.",
                  folder.string());
    }
    const std::string runtime = json.at("runtime");
    if (!runtime.starts_with(kRuntimePrefix) || Path(runtime).has_parent_path()) {
      return std::nullopt;
    }
    return Record{{{"name", json.at("name").get<std::string>()},
                   {"saved", json.at("run").at("started").get<std::string>()},
                   {"run", json.at("run").at("id").get<std::string>()}},
                  runtime};
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

std::string saved_names(const Path& root) {
  std::set<std::string> names;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(root, ignored)) {
    const Json json = parse_json(read_file(entry.path() / "baseline.json").value_or(""));
    if (json.contains("name") && json["name"].is_string()) names.insert(json["name"]);
  }
  return join({names.begin(), names.end()}, ", ");
}

protocol::Described describe(const Manifest& manifest) {
  const Deadline deadline(kStartSeconds);
  RuntimeProcess process(manifest, deadline);
  auto described = process.ask<protocol::Described>(protocol::Describe{}, deadline);
  process.finish(deadline);
  return described;
}

// Closed if the lock cannot be had at once.
FileDescriptor lock_folder(const Path& folder, int kind) {
  FileDescriptor lock(open(folder.c_str(), O_RDONLY | O_CLOEXEC));
  if (lock.is_open() && flock(lock.number(), kind | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    lock.close();
  }
  return lock;
}

// Those of earlier baselines of the name and of killed runs, unless a run still holds them.
void remove_unused_runtimes(const Path& folder) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with(kRuntimePrefix)) continue;
    const FileDescriptor lock = lock_folder(entry.path(), LOCK_EX);
    const std::optional<Record> current = read_record(folder);
    if (lock.is_open() && current && current->runtime_folder != name) {
      fs::remove_all(entry.path(), ignored);
    }
  }
}

void copy_profiles(const Path& source, const Path& target) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(source, ignored)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with("plans-") || !name.ends_with(".json") ||
        !entry.is_regular_file(ignored)) {
      continue;
    }
    if (const auto content = read_file(entry.path())) {
      write_file_atomically(target / name, *content);
    }
  }
}

bool lies_inside(const Path& file, const Path& folder) {
  return *fs::canonical(file).lexically_relative(fs::canonical(folder)).begin() != "..";
}

}  // namespace

Baseline load_baseline(const std::string& name) {
  const Path folder = folder_of(name);
  if (const std::optional<Record> record = read_record(folder)) {
    const Path runtime = folder / record->runtime_folder;
    Baseline baseline{record->description, read_manifest(runtime), lock_folder(runtime, LOCK_SH)};
    if (const std::string reason = incompatibility(baseline.manifest); !reason.empty()) {
      throw Error("the baseline '{}' cannot run here: {}. Save it again.", name, reason);
    }
    return baseline;
  }
  if (fs::exists(folder / "baseline.json")) {
    throw Error("{} is damaged. Save the baseline again.", (folder / "baseline.json").string());
  }
  const std::string others = saved_names(folder.parent_path());
  throw Error("there is no baseline '{}'{}. Save one with --save-baseline{} before your change.",
              name, others.empty() ? "" : " (there is: " + others + ")",
              name == kDefaultBaselineName ? "" : "=" + name);
}

BaselineDraft::BaselineDraft(std::string name, const Manifest& runtime, const std::string& run_id)
    : name_(std::move(name)),
      runtime_folder_(folder_of(name_) / fmt::format("{}{}", kRuntimePrefix, run_id)) {
  read_record(runtime_folder_.parent_path());  // One from a newer llm-dyno is not to be replaced.
  try {
    fs::create_directories(runtime_folder_);
    hold_ = lock_folder(runtime_folder_, LOCK_SH);
    copy_runtime(runtime);
  } catch (const std::exception& failure) {
    std::error_code ignored;
    fs::remove_all(runtime_folder_, ignored);
    if (dynamic_cast<const std::runtime_error*>(&failure) == nullptr) throw;
    throw Error("cannot save the baseline '{}': {}", name_, failure.what());
  }
}

BaselineDraft::~BaselineDraft() {
  if (committed_) return;
  std::error_code ignored;
  fs::remove_all(runtime_folder_, ignored);
  fs::remove(runtime_folder_.parent_path(), ignored);  // Only if it is empty.
}

void BaselineDraft::copy_runtime(const Manifest& runtime) {
  Manifest copy = copy_listed_files(runtime, runtime_folder_);
  fs::create_directories(copy.folder / "lib");
  for (const Path library : describe(runtime).libraries) {
    if (is_tied_to_loader(library)) continue;
    const Path name = "lib" / library.filename();
    fs::copy_file(library, copy.folder / name, fs::copy_options::skip_existing);
    // A listed file keeps its checksum, so that a copy of a half-built one is refused.
    copy.sha256_by_file.emplace(name.string(), sha256_of_file(copy.folder / name));
  }
  write_manifest(copy);

  protocol::Described frozen = describe(copy);
  frozen.libraries.push_back(frozen.executable);
  // What the user preloads goes into both sides of a comparison alike.
  const std::string preloaded = environment_variable("LD_PRELOAD");
  for (const std::string& file : frozen.libraries) {
    if (lies_inside(file, copy.folder) || is_tied_to_loader(file) ||
        preloaded.find(file) != std::string::npos) {
      continue;
    }
    throw Error(
        "its copy still loads {}, which a rebuild could change. Move that into the runtime's "
        "folder.",
        file);
  }
}

std::string BaselineDraft::commit(const Run& run, const Path& profiles) {
  copy_profiles(profiles, profiles_of(read_manifest(runtime_folder_)));
  const Path folder = runtime_folder_.parent_path();
  const std::optional<Record> earlier = read_record(folder);
  const Json json = {{"format", kBaselineFormat},
                     {"name", name_},
                     {"runtime", runtime_folder_.filename().string()},
                     {"run", run},
                     {"results", run.results}};
  write_file_atomically(folder / "baseline.json", to_text(json, /*indented=*/true) + "\n");
  committed_ = true;
  remove_unused_runtimes(folder);
  return fmt::format(
      "Saved the baseline '{}'{}. After your change, run the same command with --compare{}.", name_,
      earlier ? ", in place of that of " + property_text(earlier->description, "saved") : "",
      name_ == kDefaultBaselineName ? "" : "=" + name_);
}

}  // namespace dyno
