#pragma once

#include <map>
#include <set>

#include "base/os/files.h"

namespace dyno {

using ProcessIds = std::set<int>;

// One reading of every process that this user can see. It is empty where there is no /proc.
class ProcessTable {
 public:
  struct Entry {
    int parent = 0;
    double cpu_seconds = 0;  // Its own, and that of the children it has waited for.
    bool is_stopped = false;
  };

  // `root` holds proc/.
  explicit ProcessTable(Path root = "/");

  // Nothing if the process has ended.
  static std::optional<Entry> read_entry(int process, const Path& root = "/");

  const std::map<int, Entry>& entries() const { return entries_; }

  // The given processes, their children, and so on.
  ProcessIds with_descendants(ProcessIds processes) const;

  // The processes that hold a listening TCP socket on `port`. Only root can see those of other
  // users.
  ProcessIds listeners_on(int port) const;

  // The processes that make up one service or container with `process`: its descendants, and all
  // that share its control group, unless we are in that group too.
  ProcessIds service_of(int process) const;

  double cpu_seconds_of(const ProcessIds& processes) const;

 private:
  Path root_;
  std::map<int, Entry> entries_;
};

}  // namespace dyno
