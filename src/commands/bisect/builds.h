#pragma once

#include <memory>

#include "backends/backend.h"
#include "base/os/file_lock.h"
#include "commands/bisect/repository.h"
#include "measure/invocation.h"

namespace dyno::bisect {

// This folder of the cache has a folder for each repository, build command and toolchain.
inline constexpr const char* kBuildsFolder = "bisect";

// The builds of one repository by one command. Each commit has a tree of its own, which is kept.
class Builds {
 public:
  // Throws if another bisect is using the same builds.
  Builds(const Repository& repository, std::string command, Invocation& invocation);

  const Path& folder() const { return folder_; }

  // Returns the commit's tree, after building it if need be. Throws BuildFailed.
  Path tree_of(const Commit& commit);
  // Makes the next use of the commit build it again.
  void forget(const Commit& commit) const { std::filesystem::remove(mark_of(commit)); }

 private:
  Path mark_of(const Commit& commit) const { return folder_ / (commit.hash + ".built"); }
  void run_command(const Path& tree, const Path& log) const;

  const Repository& repository_;
  std::string command_;
  Invocation& invocation_;
  Path folder_;
  FileLock hold_;  // It also keeps `clean` away.
};

// The fault lies with one commit, which can be stepped over.
class BuildFailed : public Error {
 public:
  using Error::Error;
};

// Throws UsageError for a backend that no tree can hold.
void require_buildable(const BackendSpec& spec);

// Makes the backend with its paths taken from `tree`. Throws Unavailable if the tree lacks them.
std::unique_ptr<Backend> make_backend_in(const Path& tree, BackendSpec spec, Reporter& reporter);

}  // namespace dyno::bisect
