#pragma once

#include <map>
#include <set>

#include "base/os/files.h"

namespace dyno {

using ProcessIds = std::set<int>;

// One reading of every process that this user can see.
class ProcessTable {
 public:
  struct Entry {
    int parent = 0;
    double cpu_seconds = 0;  // This includes the children that the process has waited for.
    bool is_stopped = false;
  };

  // `root` is the folder that holds proc/. Tests pass one of their own.
  explicit ProcessTable(Path root = "/");

  // Returns nothing if the process has ended.
  static std::optional<Entry> read_entry(int process, const Path& root = "/");

  const std::map<int, Entry>& entries() const { return entries_; }

  // Returns the given processes, their children, and so on.
  ProcessIds with_descendants(ProcessIds processes) const;

  // Returns the processes that hold a listening TCP socket on `port`. Only root can see those of
  // other users.
  ProcessIds listeners_on(int port) const;

  // Returns the processes in the same service or container as `process`: its descendants, and all
  // that share its control group, unless we are in that group too.
  ProcessIds service_of(int process) const;

  double cpu_seconds_of(const ProcessIds& processes) const;

 private:
  Path root_;
  std::map<int, Entry> entries_;
};

}  // namespace dyno
