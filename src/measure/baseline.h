#pragma once

#include "protocol/manifest.h"
#include "results/result.h"

// A baseline is a frozen copy of a runtime, under a name, with the run that saved it.
namespace dyno {

inline constexpr const char* kDefaultBaselineName = "default";

struct Baseline {
  Properties description;  // Its name, when it was saved, and by which run.
  Manifest manifest;
  FileDescriptor hold;  // Keeps its runtime from being removed when the name is saved again.
};

// Where a baseline's runtime has its own tuning profiles.
inline Path profiles_of(const Manifest& runtime) {
  return runtime.folder / "profiles";
}

// Throws, with the names that there are, when it does not exist.
Baseline load_baseline(const std::string& name);

// The runtime is copied before the run, so that a rebuild meanwhile cannot get in. An earlier
// baseline of the name stays whole until commit().
class BaselineDraft {
 public:
  BaselineDraft(std::string name, const Manifest& runtime, const std::string& run_id);
  BaselineDraft(const BaselineDraft&) = delete;
  BaselineDraft& operator=(const BaselineDraft&) = delete;
  ~BaselineDraft();

  // Adds a copy of the tuning profiles in that folder. Returns what to tell the user.
  std::string commit(const Run& run, const Path& profiles);

 private:
  void copy_runtime(const Manifest& runtime);

  std::string name_;
  Path runtime_folder_;
  FileDescriptor hold_;
  bool committed_ = false;
};

}  // namespace dyno
