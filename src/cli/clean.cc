#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <csignal>

#include "base/environment.h"
#include "base/error.h"
#include "base/progress.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "runner/machine_lock.h"

namespace dyno {
namespace {

namespace fs = std::filesystem;

struct Removable {
  Path path;
  const char* kind;
  int64_t bytes = 0;
};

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

// A file's writer holds it locked until it is complete.
bool is_abandoned_partial(const Path& path) {
  if (!path.extension().string().starts_with(".partial-")) return false;
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  return file.is_open() && flock(file.number(), LOCK_EX | LOCK_NB) == 0;
}

// A private Ollama's home is named after the process that started it.
bool is_abandoned_ollama_home(const Path& path) {
  constexpr std::string_view kPrefix = "ollama-";
  const std::string name = path.filename().string();
  if (path.parent_path() != cache_folder() || !name.starts_with(kPrefix)) return false;
  const auto process = static_cast<pid_t>(parse_integer(name.substr(kPrefix.size())).value_or(0));
  return process > 0 && kill(process, 0) != 0 && errno == ESRCH;
}

// Returns null for anything that cannot be made again.
const char* removable_kind(const Path& path) {
  const Path folder = path.parent_path();
  if (path.extension() == ".gguf" && folder.parent_path() == cache_folder() &&
      folder.filename().string().starts_with("synthetic-")) {
    return "synthetic model";
  }
  if (path.extension() == ".html" && folder == data_folder() / "reports") return "report";
  return is_abandoned_partial(path) || is_abandoned_ollama_home(path) ? "leftover" : nullptr;
}

ExitCode clean_folders(bool is_dry_run) {
  std::optional<MachineLock> lock;  // A round that is under way may be reading a synthetic model.
  if (!is_dry_run) lock.emplace();
  std::vector<Removable> found;
  for (const Path& folder : {cache_folder(), data_folder()}) {
    for (const Path& path : paths_under(folder)) {
      if (const char* kind = removable_kind(path)) found.push_back({path, kind, bytes_at(path)});
    }
  }
  int64_t total = 0;
  for (const auto& [path, kind, bytes] : found) {
    std::error_code failure;
    if (!is_dry_run) fs::remove_all(path, failure);
    if (failure) throw Error("cannot remove {}: {}.", path.string(), failure.message());
    print_output(
        printable(fmt::format("{:>9}  {:15}  {}\n", format_bytes(bytes), kind, path.string())));
    total += bytes;
  }
  print_note(found.empty() ? "There is nothing to remove."
                           : fmt::format("{} {}. Runs, plans and baselines are kept.",
                                         is_dry_run ? "Would free" : "Freed", format_bytes(total)));
  return kDone;
}

}  // namespace

void add_clean_command(Command& root) {
  const auto is_dry_run = std::make_shared<bool>();
  Command command = root.add_command(
      "clean", "Remove what can be made again: synthetic models, reports, leftovers",
      "clean --dry-run");
  command.flag("--dry-run", *is_dry_run, "Only list it");
  command.on_run([is_dry_run](const auto& /*arguments*/) { return clean_folders(*is_dry_run); });
}

}  // namespace dyno
