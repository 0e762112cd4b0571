#pragma once

#include "base/os/file_lock.h"
#include "base/os/files.h"
#include "base/reporter.h"
#include "results/result.h"

namespace dyno::sweep {

// Every test of a cell must have run, but an evaluation that does not apply is no failure.
bool fails_its_cell(const Result& result);

// A finished cell, failed or not.
struct Record {
  std::string key;  // This is a hash of everything that the cell was run with.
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
  std::string cell{};          // This names the cell that is running.
  std::string expected_end{};  // This is a timestamp, once one can be estimated.
  std::string names_sha256{};  // This is a hash of the names of all the run's cells.
};

// A sweep's results: the logs, and beside them, in .llm-dyno, a record of each finished cell. A
// cell is done when its record is there, and that appears whole or not at all.
class Folder {
 public:
  Folder(Path path, Reporter& reporter) : path_(std::move(path)), reporter_(reporter) {}

  const Path& path() const { return path_; }

  // Creates the folder if need be, and locks it until this process ends. Throws if another sweep
  // has it locked.
  void claim();
  bool is_claimed() const;

  // These two throw for a file from a newer version. A damaged one counts as absent.
  std::optional<Record> record(const std::string& log_name) const;
  Progress progress() const;

  // A cell writes its log to this path until it has a record.
  Path running_log(const std::string& log_name) const;
  // Writes the record, and then gives the running log its name. An earlier log is kept aside.
  void store(const std::string& log_name, const Record& record) const;
  // Gives the running log its name, if a sweep died between writing the record and doing so.
  void settle_log(const std::string& log_name) const;
  void save(const Progress& progress) const;

 private:
  Path own(const std::string& name) const { return path_ / ".llm-dyno" / name; }

  Path path_;
  Reporter& reporter_;
  FileLock lock_;
};

}  // namespace dyno::sweep
