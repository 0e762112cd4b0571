#pragma once

#include <string>
#include <vector>

#include "base/os/files.h"
#include "results/bisection.h"

namespace dyno::bisect {

// The user's git repository, in which nothing is ever written.
class Repository {
 public:
  // Throws UsageError if the folder is in no repository. It takes the variables that name a
  // repository out of this process's environment.
  explicit Repository(const Path& folder);

  // This is the same for all the repository's worktrees.
  const Path& git_folder() const { return git_folder_; }
  bool is_shallow() const { return std::filesystem::exists(git_folder_ / "shallow"); }

  // Throws UsageError, which names `flag`.
  Commit resolve(const std::string& revision, std::string_view flag) const;
  // Returns a line of commits from `from` to `to`, along first parents where it can. It is empty
  // unless `from` is an ancestor of `to`.
  std::vector<Commit> line_between(const Commit& from, const Commit& to) const;
  // Returns the line of each branch that `merge` brought into `parent`, from where it left that.
  // A line is cut where the branch caught up with `parent`, so that it holds only its own changes.
  std::vector<std::vector<Commit>> merged_lines(const Commit& merge, const Commit& parent) const;

  // Makes `tree` a clone at this commit. It borrows the repository's objects, and so takes only the
  // room of its files.
  void check_out(const Commit& commit, const Path& tree) const;

 private:
  Path folder_;
  Path git_folder_;
};

}  // namespace dyno::bisect
