#pragma once

#include <string>
#include <string_view>

#include "base/os/output_file.h"

namespace dyno::sweep {

// A cell's log, which is written as it comes and with its secrets hidden.
class CellLog {
 public:
  explicit CellLog(const Path& path) : file_(path, OutputFile::Mode::kTruncate) {}

  void write(std::string_view text);
  // Writes what is left of an unfinished last line.
  void finish() { flush(held_.size()); }

  // Adds the line by which `import` knows a failed run. `how` is "timeout" or "exit N".
  void mark_failed(std::string_view how);

  int64_t bytes() const { return bytes_; }

 private:
  void flush(size_t length);

  OutputFile file_;
  std::string held_;
  int64_t bytes_ = 0;
};

}  // namespace dyno::sweep
