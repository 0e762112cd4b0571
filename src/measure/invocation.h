#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/reporter.h"
#include "hardware/fingerprint.h"
#include "measure/machine_lock.h"
#include "store/result_store.h"

namespace dyno {

// What all the parts of one run of the program share. main() makes the only one.
class Invocation {
 public:
  Invocation(std::vector<std::string> arguments, Reporter& reporter)
      : arguments_(std::move(arguments)), reporter_(reporter), lock_(reporter) {}

  // Gives the words that follow the program's name.
  const std::vector<std::string>& arguments() const { return arguments_; }
  Reporter& reporter() const { return reporter_; }
  MachineLock& lock() { return lock_; }

  // Gives the user's store. It is located on first use, so a command that stores nothing needs no
  // data folder.
  ResultStore& store();

  // A probe that other load disturbed is not cached on disk. It is kept here, so that a command
  // which asks several times waits for a busy machine only once.
  std::optional<Fingerprint>& disturbed_fingerprint() { return disturbed_fingerprint_; }

  // Call this before starting a runtime. Only the first call warns.
  void warn_of_unreadable_runtimes();

 private:
  std::vector<std::string> arguments_;
  Reporter& reporter_;
  MachineLock lock_;
  std::optional<ResultStore> store_;
  std::optional<Fingerprint> disturbed_fingerprint_;
  bool has_checked_runtimes_ = false;
};

}  // namespace dyno
