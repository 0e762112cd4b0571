#pragma once

#include "base/os/files.h"
#include "results/result.h"

namespace dyno::sweep {

// A finished cell, failed or not.
struct Record {
  std::string key;  // Of all that it was run with.
  std::vector<Result> results;

  bool has_failed() const;
  bool is_disturbed() const;
};

struct Progress {
  std::string run_id{};
  std::string started{};
  int64_t process = 0;
  int64_t done = 0;
  int64_t total = 0;
  std::string cell{};          // That is running.
  std::string expected_end{};  // A timestamp, once one can be guessed.
  std::string names_sha256{};  // Of all the run's cells.
};

// A sweep's results: the logs, and beside them, in .llm-dyno, a record of each finished cell. A
// cell is done when its record is there, and that appears whole or not at all.
class Folder {
 public:
  explicit Folder(Path path) : path_(std::move(path)) {}

  const Path& path() const { return path_; }

  // Makes it if need be, and holds it until this process ends. Throws if another sweep does.
  void claim();
  bool is_claimed() const;

  // These two throw for a file from a newer version. A damaged one counts as absent.
  std::optional<Record> record(const std::string& log_name) const;
  Progress progress() const;

  // Where a cell writes its log until it has a record.
  Path running_log(const std::string& log_name) const;
  // Writes the record, and then gives the running log its name. An earlier log is kept aside.
  void store(const std::string& log_name, const Record& record) const;
  // For a cell whose record was written by a sweep that died before it had named the log.
  void settle_log(const std::string& log_name) const;
  void save(const Progress& progress) const;

 private:
  Path own(const std::string& name) const { return path_ / ".llm-dyno" / name; }

  Path path_;
  FileDescriptor lock_;
};

}  // namespace dyno::sweep
