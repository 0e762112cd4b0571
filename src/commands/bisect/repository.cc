#include "commands/bisect/repository.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/os/child_process.h"
#include "base/os/process.h"
#include "base/text.h"

namespace dyno::bisect {
namespace {

constexpr double kGitSeconds = 600;
constexpr size_t kMaxCommits = 100'000;

// Returns the lines that git prints, and throws if it fails.
std::vector<std::string> git_in(const Path& folder, std::vector<std::string> words) {
  if (!find_program("git")) throw Unavailable("'bisect' needs git. Install it.");
  words.insert(words.begin(), {"git", "-C", folder.string()});
  ChildProcess git({words});
  const Deadline deadline(kGitSeconds);
  std::vector<std::string> lines;
  while (std::optional<std::string> line = git.read_line(deadline)) {
    lines.push_back(std::move(*line));
  }
  if (!git.wait(deadline).succeeded()) throw Error("{}", git.explain("git failed"));
  return lines;
}

struct Listed {
  Commit commit;
  std::vector<std::string> parents;
};

std::vector<Listed> list_commits(const Path& folder, std::vector<std::string> words) {
  words.insert(words.begin(), {"rev-list", "--format=%H %P%x09%s"});
  words.emplace_back("--");
  std::vector<Listed> commits;
  for (const std::string& line : git_in(folder, words)) {
    const size_t tab = line.find('\t');
    if (tab == std::string::npos) continue;  // Each commit also has a line "commit HASH".
    const auto hashes = split(trim(std::string_view(line).substr(0, tab)), ' ');
    commits.push_back(
        {{std::string(hashes[0]), line.substr(tab + 1)}, {hashes.begin() + 1, hashes.end()}});
  }
  return commits;
}

// Tells whether a commit is a merge that brought some of `trunk`'s history into its branch.
bool catches_up(const Path& folder, const Listed& listed, const Commit& trunk) {
  if (listed.parents.size() < 2) return false;
  const std::string brought = listed.parents[0] + ".." + listed.commit.hash;
  return git_in(folder, {"rev-list", "--count", brought, "--"}) !=
         git_in(folder, {"rev-list", "--count", brought, "^" + trunk.hash, "--"});
}

// GIT_DIR, GIT_INDEX_FILE and their like, which git sets for a hook, would lead our clones and the
// user's build command into the user's repository.
void forget_enclosing_repository() {
  for (const std::string& name : git_in("/", {"rev-parse", "--local-env-vars"})) {
    if (!name.starts_with("GIT_CONFIG_")) unset_environment_variable(name);
  }
}

}  // namespace

Repository::Repository(const Path& folder) : folder_(std::filesystem::absolute(folder)) {
  forget_enclosing_repository();
  try {
    git_folder_ = std::filesystem::canonical(
        folder_ / git_in(folder_, {"rev-parse", "--git-common-dir"}).at(0));
  } catch (const Unavailable&) {
    throw;
  } catch (const Error& failure) {
    throw UsageError("--repo takes the folder of a git repository, and in {} {}", folder.string(),
                     failure.what());
  }
}

Commit Repository::resolve(const std::string& revision, std::string_view flag) const {
  try {
    const std::string hash =
        git_in(folder_, {"rev-parse", "--verify", "--end-of-options", revision + "^{commit}"})
            .at(0);
    if (!hash.starts_with('^')) return list_commits(folder_, {"-1", hash}).at(0).commit;
  } catch (const Error&) {
    // git's own message, "Needed a single revision", says less than the one below.
  }
  throw UsageError("{} '{}' is no commit of {}. Give a hash, a tag or a branch, or fetch it first.",
                   flag, revision, folder_.string());
}

std::vector<Commit> Repository::line_between(const Commit& from, const Commit& to) const {
  std::map<std::string, Listed> between;
  for (Listed& listed : list_commits(folder_, {"--ancestry-path", from.hash + ".." + to.hash})) {
    between[listed.commit.hash] = listed;
  }
  if (between.size() > kMaxCommits) {
    throw UsageError("the ends are beyond the limit of {} commits apart. Give a later --good.",
                     kMaxCommits);
  }
  if (!between.contains(to.hash)) return {};
  std::vector<Commit> line;
  for (std::string hash = to.hash; hash != from.hash;) {
    const auto& [commit, parents] = between.at(hash);
    line.push_back(commit);
    const auto parent = std::find_if(parents.begin(), parents.end(), [&](const std::string& own) {
      return own == from.hash || between.contains(own);
    });
    if (parent == parents.end()) return {};
    hash = *parent;
  }
  line.push_back(from);
  std::reverse(line.begin(), line.end());
  return line;
}

std::vector<std::vector<Commit>> Repository::merged_lines(const Commit& merge,
                                                          const Commit& parent) const {
  std::vector<std::vector<Commit>> lines;
  const Listed listed = list_commits(folder_, {"-1", merge.hash}).at(0);
  for (const std::string& tip : listed.parents) {
    const std::vector<Listed> branch =
        list_commits(folder_, {"--first-parent", "--reverse", parent.hash + ".." + tip});
    if (branch.empty() || branch.front().parents.empty()) continue;
    lines.push_back({list_commits(folder_, {"-1", branch.front().parents[0]}).at(0).commit});
    for (const Listed& own : branch) {
      if (catches_up(folder_, own, parent)) lines.emplace_back();
      lines.back().push_back(own.commit);
    }
  }
  std::erase_if(lines, [](const std::vector<Commit>& line) { return line.size() < 2; });
  return lines;
}

void Repository::check_out(const Commit& commit, const Path& tree) const {
  git_in(tree.parent_path(), {"clone", "--quiet", "--shared", "--no-checkout", "--",
                              git_folder_.string(), tree.string()});
  if (is_shallow()) {
    // git ignores --shared here, and copies only what the local branches and tags reach.
    write_file_atomically(tree / ".git/objects/info/alternates",
                          (git_folder_ / "objects").string() + "\n");
    write_file_atomically(tree / ".git/shallow", read_file(git_folder_ / "shallow").value());
  }
  // A partial clone fetches its files from the origin, and submodules' URLs may be relative to it.
  for (const std::string& setting : git_in(folder_, {"config", "--local", "--list"})) {
    const std::string key = setting.substr(0, setting.find('='));
    if (key != setting && (key == "remote.origin.url" || key == "remote.origin.promisor" ||
                           key == "remote.origin.partialclonefilter")) {
      git_in(tree, {"config", "--", key, setting.substr(key.size() + 1)});
    }
  }
  git_in(tree, {"checkout", "--quiet", "--force", "--detach", commit.hash});
}

}  // namespace dyno::bisect
