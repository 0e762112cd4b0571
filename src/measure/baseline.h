#pragma once

#include <string>

#include "base/os/file_lock.h"
#include "protocol/manifest.h"
#include "results/result.h"
#include "results/run.h"

// A saved baseline is a named, frozen copy of our runtime, together with the run that saved it.
namespace dyno {

inline constexpr const char* kDefaultBaselineName = "default";

// Keys of Run::baseline.
namespace baseline_key {
inline constexpr Key<std::string> kName{"name"};
inline constexpr Key<std::string> kSaved{"saved"};
inline constexpr Key<std::string> kRun{"run"};
}  // namespace baseline_key

struct Baseline {
  Properties description;  // It has each baseline_key.
  Manifest manifest;
  // This lock keeps the runtime from being removed if another run saves the same name meanwhile.
  FileLock hold;
};

// Gives the folder in which a baseline's runtime keeps its own tuning profiles.
inline Path profiles_of(const Manifest& runtime) {
  return runtime.folder / "profiles";
}

// If there is no such baseline, it throws an error that lists the saved names.
Baseline load_baseline(const std::string& name);

// A baseline that is being saved. The runtime is copied before the run, so that a rebuild during
// the run cannot change it. An earlier baseline of the same name stays intact until commit().
class BaselineDraft {
 public:
  BaselineDraft(std::string name, const Manifest& runtime, const std::string& run_id);
  BaselineDraft(const BaselineDraft&) = delete;
  BaselineDraft& operator=(const BaselineDraft&) = delete;
  ~BaselineDraft();

  // Copies the tuning profiles in `profiles`, and saves the baseline. It returns a note for the
  // user.
  std::string commit(const Run& run, const Path& profiles);

 private:
  void copy_runtime(const Manifest& runtime);

  std::string name_;
  Path runtime_folder_;
  FileLock hold_;
  bool committed_ = false;
};

}  // namespace dyno
