#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/os/files.h"
#include "results/result.h"

namespace dyno::bisect {

// One round of some commits, or the reason why one of them could not be run.
struct TimedRound {
  std::vector<std::vector<double>> speeds{};  // [commit][test]
  Disturbance disturbance{};
  std::string device{};
  int64_t threads = 0;  // A flag in the backend's command may have set this or the KV type.
  std::string kv_type{};
  bool is_remote = false;
  std::string failure{};
};

// Keeps every round of a bisect in a file. A bisect decides everything from its rounds, so one that
// is started again is given the same rounds, and comes to where it stopped.
class Journal {
 public:
  explicit Journal(Path file);

  size_t kept_rounds() const { return kept_.size(); }
  // Gives the next round, from the file if that has one of the same `title`.
  TimedRound take(const std::string& title, const std::function<TimedRound()>& measure);
  // Removes the file, so that the next bisect measures afresh.
  void close();

 private:
  Path file_;
  std::vector<std::string> kept_;  // These are the file's lines.
  size_t next_ = 0;
  bool has_appended_ = false;
};

}  // namespace dyno::bisect
