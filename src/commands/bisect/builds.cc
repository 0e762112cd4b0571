#include "commands/bisect/builds.h"

#include <algorithm>
#include <fstream>

#include "backends/registry.h"
#include "backends/runtime/runtime_backend.h"
#include "base/os/child_process.h"
#include "base/os/environment.h"
#include "base/sha256.h"
#include "base/text.h"
#include "base/units.h"

namespace dyno::bisect {
namespace {

constexpr double kBuildSeconds = 6 * 3600;
constexpr size_t kKeptOutputBytes = 4 * kKibibyte;

bool is_relative_word(const std::string& word) {
  return !word.empty() && std::string_view("/~-").find(word[0]) == std::string_view::npos;
}

// Describes what a build depends on beside its commit and its command's text. These are the
// compilers' variables, and the programs and scripts outside the repository that it names.
std::string toolchain_of(const std::string& command) {
  std::string toolchain;
  for (const char* name : {"CC", "CXX", "CPPFLAGS", "CFLAGS", "CXXFLAGS", "LDFLAGS", "CUDACXX",
                           "CUDAFLAGS", "CUDAARCHS", "HIPCXX", "CMAKE_BUILD_TYPE"}) {
    toolchain += fmt::format("{}={}\n", name, environment_variable(name));
  }
  std::string words = replace_all(toolchain + command, "$HOME", "~") + " cc c++ nvcc hipcc";
  std::erase_if(words, [](char letter) { return letter == '"' || letter == '\''; });
  for (const char* separator : {"\n", ";", "&", "|", "(", ")", "="}) {
    words = replace_all(words, separator, " ");
  }
  for (const std::string_view word : split(words, ' ')) {
    const Path named = expand_home(word);
    if (word.empty() || (named.is_relative() && named.has_parent_path())) continue;
    // Another kind of file may be one that the build writes, such as a log.
    const bool is_script =
        named.is_absolute() && (word.ends_with(".sh") || word.ends_with(".cmake"));
    const std::optional<Path> file = is_script ? named : find_program(named.string());
    if (!file) continue;
    std::error_code absent;
    const auto written = std::filesystem::last_write_time(*file, absent);
    toolchain += fmt::format("{} {}\n", file->string(), written.time_since_epoch().count());
  }
  return toolchain;
}

}  // namespace

Builds::Builds(const Repository& repository, std::string command, Invocation& invocation)
    : repository_(repository),
      command_(std::move(command)),
      invocation_(invocation),
      folder_(std::filesystem::absolute(cache_folder()) / kBuildsFolder /
              sha256_of(repository.git_folder().string() + '\n' + command_ + '\n' +
                        toolchain_of(command_))
                  .substr(0, 16)) {
  std::error_code failure;
  create_folders(folder_, failure);
  if (failure) throw_unwritable(folder_, failure.value());
  hold_ = FileLock::on_existing(folder_);
  if (hold_.try_lock(LockKind::kExclusive) == LockAttempt::kHeldElsewhere) {
    throw Error("another bisect is using this repository with this --build. Wait for it to end.");
  }
}

void Builds::run_command(const Path& tree, const Path& log) const {
  // The tree and the command are arguments, so that the shell expands only what the user wrote.
  ChildProcess build({{"sh", "-c", R"(cd "$1" && exec sh -c "$2" </dev/null 2>&1)", "sh",
                       tree.string(), command_}});
  std::ofstream file(log, std::ios::binary);
  std::string tail;
  const Deadline deadline(kBuildSeconds);
  try {
    while (!build.is_over()) {
      const std::string output = build.read_some(deadline).output;
      file << output << std::flush;
      tail += output;
      tail.erase(0, tail.size() - std::min(tail.size(), kKeptOutputBytes));
    }
  } catch (const Timeout&) {
    throw BuildFailed("its build took more than 6 hours. The log is {}", log.string());
  }
  // A full disk fails every build, and says nothing of the commit.
  if (!file) throw_unwritable(log, errno);
  if (const ProcessExit exit = build.wait(deadline); !exit.succeeded()) {
    require_disk_space(log, kMebibyte);
    throw BuildFailed("its build {}. The log is {}\n{}", exit.describe(), log.string(),
                      last_lines(tail, 6));
  }
}

Path Builds::tree_of(const Commit& commit) {
  Path tree = folder_ / commit.hash;
  const Path mark = mark_of(commit);
  if (std::filesystem::exists(mark) && std::filesystem::exists(tree)) return tree;
  // A build would disturb whatever another llm-dyno is measuring.
  const MachineLock::Held held = invocation_.lock().hold();
  invocation_.reporter().progress(
      fmt::format("Building {} {}", commit.short_hash(), commit.subject));
  std::filesystem::remove(mark);
  std::filesystem::remove_all(tree);
  repository_.check_out(commit, tree);
  run_command(tree, folder_ / (commit.hash + ".log"));
  write_file_atomically(mark, "");
  return tree;
}

void require_buildable(const BackendSpec& spec) {
  const Capabilities capabilities = spec.capabilities();
  if (capabilities.is_own_cpu_engine()) return;
  const std::string value = spec.value.value_or("");
  const std::vector<std::string> words =
      capabilities.has_runtime ? std::vector{value} : split_words(value);
  if (capabilities.has_own_model() || std::none_of(words.begin(), words.end(), is_relative_word)) {
    throw UsageError(
        "--backend must name what --build makes, by a path from the top of the repository, as in "
        "llama-bench=build/bin/llama-bench.");
  }
}

std::unique_ptr<Backend> make_backend_in(const Path& tree, BackendSpec spec, Reporter& reporter) {
  if (spec.capabilities().is_own_cpu_engine()) {
    return make_runtime_backend(read_manifest(tree / "build/lib/llm-dyno/runtimes/cpu"));
  }
  if (spec.capabilities().has_runtime) {
    spec.value = (tree / spec.value.value()).string();
    return make_backend(spec, reporter);
  }
  // A launcher may come before the program, and flags after it.
  std::vector<std::string> words = split_words(spec.value.value());
  bool names_tree = false;
  for (std::string& word : words) {
    std::error_code ignored;
    if (is_relative_word(word) && std::filesystem::is_regular_file(tree / word, ignored)) {
      word = (tree / word).string();
      names_tree = true;
    }
    word = shell_word(word);
  }
  if (!names_tree) {
    throw Unavailable("its build made no {}. Check --build and --backend.", spec.value.value());
  }
  spec.value = join(words, " ");
  return make_backend(spec, reporter);
}

}  // namespace dyno::bisect
