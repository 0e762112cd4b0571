#include "measure/baseline.h"

#include <cctype>
#include <nlohmann/json.hpp>
#include <set>

#include "backends/runtime/runtime_identity.h"
#include "base/error.h"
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

// The name is percent-encoded, so that even a branch's name such as "fix/tiles" is one folder.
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

// It returns nothing if the record is absent or damaged, and throws if a newer llm-dyno wrote it.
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
    Record record{{}, runtime};
    record.description.set(baseline_key::kName, json.at("name").get<std::string>());
    record.description.set(baseline_key::kSaved, json.at("run").at("started").get<std::string>());
    record.description.set(baseline_key::kRun, json.at("run").at("id").get<std::string>());
    return record;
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

// The lock that it returns is closed if another process holds the folder.
FileLock lock_folder(const Path& folder, LockKind kind) {
  FileLock lock = FileLock::on_existing(folder);
  if (lock.try_lock(kind) == LockAttempt::kHeldElsewhere) lock.release();
  return lock;
}

// Removes the runtimes that earlier baselines of this name and killed runs have left, except for
// those that a run is still using.
void remove_unused_runtimes(const Path& folder) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with(kRuntimePrefix)) continue;
    const FileLock lock = lock_folder(entry.path(), LockKind::kExclusive);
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
    Baseline baseline{record->description, read_manifest(runtime),
                      lock_folder(runtime, LockKind::kShared)};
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
  // This throws if a newer llm-dyno saved the name, since its baseline must not be replaced.
  read_record(runtime_folder_.parent_path());
  try {
    fs::create_directories(runtime_folder_);
    hold_ = lock_folder(runtime_folder_, LockKind::kShared);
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
  fs::remove(runtime_folder_.parent_path(), ignored);  // This fails unless the folder is empty.
}

void BaselineDraft::copy_runtime(const Manifest& runtime) {
  Manifest copy = copy_listed_files(runtime, runtime_folder_);
  fs::create_directories(copy.folder / "lib");
  for (const Path library : describe(runtime).libraries) {
    if (is_tied_to_loader(library)) continue;
    const Path name = "lib" / library.filename();
    fs::copy_file(library, copy.folder / name, fs::copy_options::skip_existing);
    // A file that the manifest lists keeps its checksum, so that a half-built copy is refused.
    copy.sha256_by_file.emplace(name.string(), sha256_of_file(copy.folder / name));
  }
  write_manifest(copy);

  protocol::Described frozen = describe(copy);
  frozen.libraries.push_back(frozen.executable);
  // Libraries that the user preloads need no copy, since both sides of a comparison load them.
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
      earlier ? ", in place of that of " + earlier->description.text(baseline_key::kSaved) : "",
      name_ == kDefaultBaselineName ? "" : "=" + name_);
}

}  // namespace dyno
