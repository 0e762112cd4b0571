#include "backends/runtime_catalog.h"

#include <algorithm>
#include <set>

#include "base/environment.h"
#include "base/error.h"
#include "base/progress.h"
#include "base/system.h"
#include "base/text.h"

namespace dyno {
namespace {

// The rank, then the numbers of the version.
std::vector<int64_t> precedence(const Manifest& manifest) {
  std::vector<int64_t> numbers{manifest.rank};
  for (const std::string_view part : split(manifest.version, '.')) {
    numbers.push_back(parse_integer(part).value_or(0));
  }
  return numbers;
}

std::set<Path> subfolders(const Path& root) {
  std::set<Path> folders;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(root, ignored)) {
    if (entry.is_directory(ignored)) folders.insert(entry.path());
  }
  return folders;
}

}  // namespace

std::vector<Path> runtime_roots() {
  return {data_folder() / "runtimes",
          executable_path().parent_path().parent_path() / "lib/llm-dyno/runtimes"};
}

Manifest choose_runtime(const std::string& backend, const std::vector<Path>& roots) {
  std::optional<Manifest> best;
  std::vector<std::string> searched;
  std::string passed_over;
  for (const Path& root : roots) {
    searched.push_back(root.string());
    for (const Path& folder : subfolders(root)) {
      try {
        Manifest manifest = read_manifest(folder);
        if (manifest.backend != backend) continue;
        if (const std::string reason = incompatibility(manifest); !reason.empty()) {
          passed_over += fmt::format("\n{}: {}", folder.string(), reason);
        } else if (!best || precedence(manifest) > precedence(*best)) {
          best = std::move(manifest);
        }
      } catch (const Error& failure) {
        print_warning(
            fmt::format("{}. That runtime is passed over; install it again, or delete its folder.",
                        failure.what()));
      }
    }
  }
  if (best) return *best;
  throw Unavailable("there is no usable {} runtime in {}. Run 'make' to build it.{}", backend,
                    join(searched, " or "), passed_over);
}

}  // namespace dyno
