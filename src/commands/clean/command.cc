#include <algorithm>

#include "backends/plugin/plugin_store.h"
#include "base/error.h"
#include "base/os/environment.h"
#include "base/os/file_lock.h"
#include "base/os/process.h"
#include "base/os/wildcards.h"
#include "base/reporter.h"
#include "base/text.h"
#include "base/units.h"
#include "commands/bench/reference_cache.h"
#include "commands/bisect/builds.h"
#include "commands/commands.h"
#include "measure/invocation.h"
#include "measure/machine_lock.h"
#include "model/library/model_source.h"

namespace dyno {
namespace {

namespace fs = std::filesystem;

// These are the commands that a report can be named after.
constexpr const char* kReportedCommands[] = {"bench",   "bisect",  "checkup", "import",
                                             "kernels", "predict", "probe",   "report",
                                             "sweep",   "traffic", "tune"};

// Links are listed and never followed.
std::vector<Path> paths_under(const Path& folder) {
  std::vector<Path> paths;
  std::error_code failure;
  for (fs::recursive_directory_iterator
           entry(folder, fs::directory_options::skip_permission_denied, failure),
       end;
       !failure && entry != end; entry.increment(failure)) {
    paths.push_back(entry->path());
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

int64_t bytes_at(const Path& path) {
  std::error_code ignored;
  const fs::file_status status = fs::symlink_status(path, ignored);
  if (fs::is_regular_file(status)) return static_cast<int64_t>(fs::file_size(path, ignored));
  int64_t bytes = 0;
  for (const Path& inner : fs::is_directory(status) ? paths_under(path) : std::vector<Path>()) {
    if (fs::is_regular_file(fs::symlink_status(inner, ignored))) bytes += bytes_at(inner);
  }
  return bytes;
}

// In `pattern`, which is otherwise the shell's, '#' stands for a hexadecimal digit.
bool lies_at(const Path& path, const Path& folder, const std::string& pattern) {
  return matches_wildcards(path.lexically_relative(folder), replace_all(pattern, "#", "[0-9a-f]"));
}

// Gives the number if `text` is `prefix` followed by digits only.
std::optional<int64_t> number_following(std::string_view prefix, std::string_view text) {
  if (!text.starts_with(prefix)) return std::nullopt;
  text.remove_prefix(prefix.size());
  return text.find_first_not_of("0123456789") == text.npos ? parse_integer(text) : std::nullopt;
}

bool has_synthetic_name(const Path& path) {
  return lies_at(path, cache_folder(), "synthetic-*/synthetic_*.gguf") &&
         number_following("synthetic-", path.parent_path().filename().string());
}

bool has_reference_name(const Path& path) {
  return lies_at(path, cache_folder(), fmt::format("{}/################.json", kReferenceFolder));
}

bool has_builds_name(const Path& path) {
  return lies_at(path, cache_folder(), fmt::format("{}/################", bisect::kBuildsFolder));
}

bool has_default_report_name(const Path& path) {
  return std::any_of(std::begin(kReportedCommands), std::end(kReportedCommands),
                     [&](const char* command) {
                       const std::string stem = fmt::format("reports/{}-############", command);
                       return lies_at(path, data_folder(), stem + ".html") ||
                              lies_at(path, data_folder(), stem + "-anonymous.html");
                     });
}

// AtomicFile writes NAME as NAME.partial-NUMBER. Only the names that we write count.
bool is_our_partial_file(const Path& path) {
  if (!number_following(".partial-", path.extension().string())) return false;
  const Path whole = Path(path).replace_extension();
  for (const char* pattern : {"profiles/plans-*########.json", "runtimes/*/manifest.json",
                              "baselines/*/baseline.json", "baselines/*/runtime-*/manifest.json",
                              "baselines/*/runtime-*/profiles/plans-*########.json"}) {
    if (lies_at(whole, data_folder(), pattern)) return true;
  }
  return whole == cache_folder() / "fingerprint.json" || has_synthetic_name(whole) ||
         has_reference_name(whole) || has_default_report_name(whole);
}

// A private Ollama's home is named after the process that started it, and holds one model.
bool is_abandoned_ollama_home(const Path& path) {
  const int64_t process = number_following("ollama-", path.filename().string()).value_or(0);
  std::error_code ignored;
  return path.parent_path() == cache_folder() && process > 0 && process <= INT32_MAX &&
         fs::is_directory(path / "models/manifests/registry.ollama.ai/library/tuned", ignored) &&
         !process_exists(static_cast<int>(process));
}

// Returns null for anything that we did not write, or cannot make again.
const char* removable_kind(const Path& path, const std::vector<Path>& old_plugins) {
  if (std::count(old_plugins.begin(), old_plugins.end(), path) > 0) return "old plug-in";
  std::error_code ignored;
  const fs::file_status status = fs::symlink_status(path, ignored);
  if (fs::is_directory(status) && has_builds_name(path)) return "bisect's builds";
  if (fs::is_directory(status)) return is_abandoned_ollama_home(path) ? "leftover" : nullptr;
  if (!fs::is_regular_file(status)) return nullptr;
  if (has_synthetic_name(path) && is_cached_synthetic_model(path)) return "synthetic model";
  if (has_default_report_name(path)) return "report";
  if (has_reference_name(path)) return "reference scores";
  return is_our_partial_file(path) ? "leftover" : nullptr;
}

ExitCode clean_folders(bool is_dry_run, Invocation& invocation) {
  // A round that is under way may be reading a synthetic model.
  std::optional<MachineLock::Held> held;
  if (!is_dry_run) held.emplace(invocation.lock().hold());
  std::vector<Path> paths = paths_under(cache_folder());
  for (const Path& path : paths_under(data_folder())) paths.push_back(path);
  const std::vector<Path> old_plugins = obsolete_plugins();
  bool has_found = false;
  int64_t total = 0;
  for (const Path& path : paths) {
    const char* kind = removable_kind(path, old_plugins);
    // A command holds a lock on a file that it is writing, and on a model that it is using.
    const FileLock hold = kind == nullptr ? FileLock() : FileLock::take_if_unused(path);
    if (!hold.is_open()) continue;
    const int64_t bytes = bytes_at(path);
    std::error_code failure;
    if (!is_dry_run) fs::remove_all(path, failure);
    if (failure) throw Error("cannot remove {}: {}.", path.string(), failure.message());
    print_output(
        printable(fmt::format("{:>9}  {:15}  {}\n", format_bytes(bytes), kind, path.string())),
        invocation.reporter());
    total += bytes;
    has_found = true;
  }
  invocation.reporter().note(has_found ? fmt::format("{} {}. Runs, plans and baselines are kept.",
                                                     is_dry_run ? "Would free" : "Freed",
                                                     format_bytes(total))
                                       : "There is nothing to remove.");
  return kDone;
}

}  // namespace

void add_clean_command(Command& root) {
  const auto is_dry_run = std::make_shared<bool>();
  Command command = root.add_command(
      "clean", "Remove what can be made again: synthetic models, reports, builds, leftovers",
      "clean --dry-run");
  command.flag("--dry-run", *is_dry_run, "Only list it");
  command.on_run(
      [is_dry_run](Invocation& invocation) { return clean_folders(*is_dry_run, invocation); });
}

}  // namespace dyno
